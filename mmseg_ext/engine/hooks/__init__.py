"""Runner hooks. Importing this registers them."""

from .checkpoint_guard import CheckpointGuardHook
from .class_count import ClassCountHook
from .class_weights import ClassWeightHook
from .data_check import DataCheckHook
from .distillation import DistillationHook
from .divergence import DivergenceHook
from .input_scale import InputScaleHook
from .prediction_writer import PredictionWriterHook
from .preemption import PreemptionHook
from .row_check import RowCheckHook
from .safe_checkpoint import SafeCheckpointHook

__all__ = [
    'CheckpointGuardHook',
    'ClassCountHook',
    'ClassWeightHook',
    'DataCheckHook',
    'DistillationHook',
    'DivergenceHook',
    'InputScaleHook',
    'PredictionWriterHook',
    'PreemptionHook',
    'RowCheckHook',
    'SafeCheckpointHook',
]
