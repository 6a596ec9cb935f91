"""Knowledge distillation (Hinton et al., 2015)."""

from dataclasses import dataclass

import torch.nn.functional as F
from mmseg.models import BaseSegmentor
from torch import Tensor

from ...compat.training_state import is_normalization_enabled
from ...models.decode_heads.base import fit_logits, get_last_head
from ...models.losses.cross_entropy import expand_binary_logits
from ...structures.batch import SegBatch, create_valid_mask
from .supervised import SupervisedObjective
from .teacher import Teacher


def compute_distillation_loss(
    student_logits: Tensor, teacher_logits: Tensor, is_valid: Tensor, temperature: float
) -> Tensor:
    """Return the mean KL divergence where `is_valid`, times `temperature` squared."""
    student_log_probs, teacher_log_probs = (
        (expand_binary_logits(logits).float().contiguous() / temperature).log_softmax(
            dim=1
        )
        for logits in (student_logits, teacher_logits)
    )
    divergences = F.kl_div(
        student_log_probs, teacher_log_probs, reduction='none', log_target=True
    ).sum(dim=1)
    return temperature**2 * (divergences * is_valid).sum() / is_valid.sum()


@dataclass(frozen=True)
class Distillation:
    """The term that draws a student's predictions towards `teacher`'s."""

    teacher: Teacher
    temperature: float
    loss_weight: float

    def compute_term(
        self, student: BaseSegmentor, logits: Tensor, images: Tensor, batch: SegBatch
    ) -> dict[str, Tensor]:
        """Return `loss_distill` for the `logits` of `student` on its input `images`."""
        # The teacher has its own channel order and normalization.
        preprocessor, size = student.data_preprocessor, images.shape[2:]
        if is_normalization_enabled(preprocessor):
            images = images * preprocessor.std + preprocessor.mean
        rgb_images = images if preprocessor.channel_conversion else images.flip(1)
        loss = compute_distillation_loss(
            fit_logits(get_last_head(student), logits, size),
            self.teacher.predict_logits(rgb_images, batch['row_spans']),
            create_valid_mask(batch['valid_sizes'], *size),
            self.temperature,
        )
        return dict(loss_distill=self.loss_weight * loss)


class DistillationObjective(SupervisedObjective):
    """The supervised losses, and `loss_distill`."""

    def __init__(self, segmentor: BaseSegmentor, distillation: Distillation) -> None:
        super().__init__(segmentor)
        self.distillation = distillation

    def compute_losses(self, images: Tensor, batch: SegBatch) -> dict[str, Tensor]:
        losses, logits = self.compute_losses_and_logits(images, batch)
        return losses | self.distillation.compute_term(
            self.segmentor, logits, images, batch
        )
