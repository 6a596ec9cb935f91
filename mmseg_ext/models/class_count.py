"""Check that a segmentor's heads and losses match a class list."""

from collections.abc import Sequence, Sized

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import nn

from ..errors import InputError


def validate_class_count(model: nn.Module, classes: Sequence[str]) -> None:
    """Raise `InputError` if a `num_classes` or `class_weight` contradicts `classes`."""
    for name, head in model.named_modules():
        if not isinstance(head, BaseDecodeHead):
            continue
        class_count = head.num_classes
        # STDC's auxiliary head predicts boundaries, whatever the classes are.
        is_boundary_head = (
            name.startswith('auxiliary') and type(head).__name__ == 'STDCHead'
        )
        # A head with one class separates it from the background.
        if len(classes) not in (class_count, max(class_count, 2)) and (
            not is_boundary_head
        ):
            raise InputError(
                f'model.{name}.num_classes is {class_count}, but the dataset has '
                f'{len(classes)} classes. Set it to {len(classes)}.'
            )
        for loss in head.loss_decode.modules():
            weights = getattr(loss, 'class_weight', None)
            if (
                head.out_channels > 1
                and isinstance(weights, Sized)
                and len(weights) != class_count
            ):
                raise InputError(
                    f'model.{name}.loss_decode.class_weight has {len(weights)} values, '
                    f'but num_classes is {class_count}. Specify one weight per class.'
                )
