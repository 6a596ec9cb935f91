"""Detect changes to the Python state that a CUDA graph has captured."""

from torch import nn
from torch.optim import Optimizer

from ..compat.training_state import get_module_tables


class StateGuard:
    """Compares a model and its optimizer with a snapshot, in microseconds per module.

    A hook may freeze a layer, switch it to eval mode or change a loss weight. A
    replay would ignore that.
    """

    def __init__(self, model: nn.Module, optimizer: Optimizer) -> None:
        self._model = model
        self._optimizer = optimizer
        self._take_snapshot()

    def _take_snapshot(self) -> None:
        self._tables = [
            table
            for module in self._model.modules()
            for table in get_module_tables(module)
        ]
        self._table_copies = [table.copy() for table in self._tables]
        self._parameters = list(self._model.parameters())
        self._training_state = self._get_training_state()

    def _get_training_state(self) -> list[object]:
        return [
            [(p.requires_grad, p.data_ptr(), id(p.grad)) for p in self._parameters],
            [
                dict(group, lr=None, params=len(group['params']))
                for group in self._optimizer.param_groups
            ],
        ]

    def detect_change(self) -> bool:
        """Return whether the state differs from that at the previous call."""
        try:
            # Containers compare items by identity first, so this reads no tensor.
            is_unchanged = (
                self._tables == self._table_copies
                and self._get_training_state() == self._training_state
            )
        # A replaced tensor or array has no truth value.
        except (RuntimeError, ValueError):
            is_unchanged = False
        if not is_unchanged:
            self._take_snapshot()
        return not is_unchanged
