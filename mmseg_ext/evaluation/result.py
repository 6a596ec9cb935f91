"""The outcome of evaluating a model on a dataset."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class EvaluationResult:
    """Metrics, and the counts from which they were computed.

    Attributes:
        metrics: Values by name, such as `mIoU`, in percent. It is empty if the
            dataset has no labels.
        classes: The class names, in the order of their IDs.
        confusion_matrix: int64 pixel counts of shape (C, C) on the CPU, indexed by
            true and then predicted class. None if no metric computed it.
    """

    metrics: dict[str, float]
    classes: tuple[str, ...] = ()
    confusion_matrix: Tensor | None = field(default=None, repr=False, compare=False)
