"""Patches and accessors for the private copy of a model that inference optimizes."""

from collections.abc import Sequence

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn


def _return_logits(logits: Tensor, batch_img_metas: object) -> Tensor:
    return logits


def disable_logit_resize(head: BaseDecodeHead) -> None:
    """Make `head.predict` return low-resolution logits, for this instance only.

    `encode_decode` has no other entry point before the resize that also covers
    cascades and heads with a custom `predict`.
    """
    head.predict_by_feat = _return_logits


def resize_head_logits(
    head: BaseDecodeHead, logits: Tensor, size: Sequence[int]
) -> Tensor:
    """Apply the resize that `disable_logit_resize` skips, to (N, C, *size)."""
    resized: Tensor = type(head).predict_by_feat(head, logits, [dict(img_shape=size)])
    return resized


def is_batch_norm(module: nn.Module) -> bool:
    return isinstance(module, nn.modules.batchnorm._BatchNorm)


def has_output_hooks(module: nn.Module) -> bool:
    """Return whether `module` has forward hooks."""
    return bool(module._forward_hooks)


def has_input_hooks(module: nn.Module) -> bool:
    """Return whether `module` has forward pre-hooks."""
    return bool(module._forward_pre_hooks)
