"""The interface between a training loop and one step."""

from typing import NamedTuple, Protocol

from torch import Tensor

from ....structures.batch import SegBatch


class StepMetrics(NamedTuple):
    """The values to log, such as each loss term."""

    names: tuple[str, ...]
    #: Float32 on the model's device, so that the loop decides when to synchronize.
    values: Tensor


class StepExecutor(Protocol):
    """Runs the forward pass, the backward pass and, when due, the optimizer."""

    def run_step(self, batch: SegBatch) -> StepMetrics:
        """Train on a result of `Objective.prepare_batch`."""
        ...

    def release_memory(self) -> None:
        """Free reserved device memory that other work, such as validation, needs."""
        ...
