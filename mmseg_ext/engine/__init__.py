"""The runner, and its hooks, loops and optimizers."""

from . import hooks, loops, optim
from .runner import SegRunner

__all__ = ['SegRunner', 'hooks', 'loops', 'optim']
