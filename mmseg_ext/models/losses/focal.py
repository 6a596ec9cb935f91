"""Focal loss with ignored pixels."""

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn
from torchvision.ops import sigmoid_focal_loss


@MODELS.register_module()
class MaskedFocalLoss(nn.Module):
    """The sigmoid focal loss, averaged over the labeled pixels and the classes.

    MMSeg's `FocalLoss` needs a compiled mmcv on a GPU, and fails on a CPU.
    """

    def __init__(
        self,
        gamma: float = 2.0,
        alpha: float = 0.5,
        loss_weight: float = 1.0,
        loss_name: str = 'loss_focal',
    ) -> None:
        super().__init__()
        self.gamma, self.alpha = gamma, alpha
        self.loss_weight, self.loss_name = loss_weight, loss_name

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
    ) -> Tensor:
        channel_count = logits.shape[1]
        # A single channel holds the log-odds of class 1.
        first_id = 1 if channel_count == 1 else 0
        class_ids = torch.arange(channel_count, device=labels.device) + first_id
        one_hot = (labels[:, None] == class_ids[:, None, None]).float()
        losses: Tensor = sigmoid_focal_loss(
            logits.float(), one_hot, self.alpha, self.gamma
        )
        is_labeled = labels != ignore_index
        losses = losses.mean(dim=1) * (
            is_labeled if weight is None else is_labeled * weight
        )
        return self.loss_weight * losses.sum() / is_labeled.sum().clamp(min=1)
