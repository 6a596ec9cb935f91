from .evaluation import FastTestLoop, FastValLoop
from .training import FastTrainLoop

__all__ = ['FastTestLoop', 'FastTrainLoop', 'FastValLoop']
