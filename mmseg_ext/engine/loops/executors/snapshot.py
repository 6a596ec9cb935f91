"""Save and restore the tensors that a training step changes."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ....compat.pytree import flatten_tensors

# Atomic additions make two runs of one step differ, and Adam amplifies that.
_MAX_RELATIVE_ERROR = 0.25


class TrainingSnapshot:
    """A copy of the parameters, gradients, buffers and optimizer state."""

    def __init__(self, model: nn.Module, optimizer: Optimizer) -> None:
        parameters = [parameter.detach() for parameter in model.parameters()]
        gradients = flatten_tensors([p.grad for p in model.parameters()])
        other_state = flatten_tensors([*model.buffers(), *optimizer.state.values()])
        self._groups = parameters, gradients, other_state
        self._copies = [[tensor.clone() for tensor in group] for group in self._groups]

    def restore_state(self) -> None:
        for group, copies in zip(self._groups, self._copies, strict=True):
            for tensor, copy in zip(group, copies, strict=True):
                tensor.copy_(copy)

    def is_reproduced(self, start: 'TrainingSnapshot') -> bool:
        """Return whether the parameters and gradients now match this snapshot.

        The error is relative to their change between `start` and this snapshot.
        """
        return all(
            _compute_distance(self._groups[index], self._copies[index])
            <= _MAX_RELATIVE_ERROR
            * _compute_distance(start._copies[index], self._copies[index])
            for index in (0, 1)
        )


def _compute_distance(first: list[Tensor], second: list[Tensor]) -> float:
    differences = [a - b for a, b in zip(first, second, strict=True)]
    return float(torch.nn.utils.get_total_norm(differences))
