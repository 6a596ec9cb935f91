"""The reference step, which works with any model, optimizer wrapper and device."""

from mmengine.optim import OptimWrapper
from torch import nn

from ....structures.batch import SegBatch
from .base import StepMetrics


class EagerExecutor:
    """Launches each kernel from Python.

    Args:
        loss_function: A `LossFunction`, inside `DistributedDataParallel` if needed.
        sync_module: The module whose `no_sync` defers gradient reduction.
    """

    def __init__(
        self, loss_function: nn.Module, wrapper: OptimWrapper, sync_module: nn.Module
    ) -> None:
        self._loss_function = loss_function
        self._wrapper = wrapper
        self._sync_module = sync_module

    def run_step(self, batch: SegBatch) -> StepMetrics:
        with self._wrapper.optim_context(self._sync_module):
            loss, metrics = self._loss_function(batch)
        self._wrapper.update_params(loss)
        return StepMetrics(*metrics)

    def release_memory(self) -> None:
        """Do nothing: the caching allocator reuses an eager step's memory."""
