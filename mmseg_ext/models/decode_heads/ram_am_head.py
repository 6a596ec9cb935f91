"""C-ENet's decode head."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from mmseg.registry import MODELS
from mmseg.utils import OptConfigType
from torch import Tensor, nn

from ...errors import InputError
from ..features import concat_maps
from ..layers import RAM, SAM, SE, UpsamplingClassifier
from ..layers.conv import BATCH_NORM, PRELU
from .base import MultiMapHead


@MODELS.register_module()
class RAMAMHead(MultiMapHead):
    """C-ENet's head, which classifies x + SAM(CAM(RAM(x))).

    x concatenates the maps at `in_index`, at the size of the first.

    Args:
        ram, am: Whether to use each module. With neither, x is classified directly.
        tail: The classifier. 'transposed' is the paper's, and 'pointwise' is a 1x1
            convolution followed by a resize.
        reorder_tail: Run the transposed classifier in its faster, equivalent order.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int] = (64, 64),
        ram: bool = True,
        am: bool = True,
        dilations: Sequence[int] = (1, 2, 4, 8),
        tail: str = 'transposed',
        reorder_tail: bool = True,
        dropout_ratio: float = 0.0,
        norm_cfg: OptConfigType = BATCH_NORM,
        act_cfg: OptConfigType = PRELU,
        **kwargs: Any,
    ) -> None:
        channels = in_channels if isinstance(in_channels, int) else sum(in_channels)
        layer_args: dict[str, Any] = dict(norm_cfg=norm_cfg, act_cfg=act_cfg)
        super().__init__(
            in_channels, channels, dropout_ratio=dropout_ratio, **layer_args, **kwargs
        )
        self.refine = nn.Sequential()
        if ram:
            self.refine.add_module(
                'ram', RAM(channels, dilations=dilations, **layer_args)
            )
        if am:
            self.refine.add_module('cam', SE(channels, reduction=2))
            self.refine.add_module('sam', SAM())
        if tail == 'transposed':
            self.conv_seg = UpsamplingClassifier(
                channels, self.out_channels, reorder_tail
            )
            self.max_crop_margin = 3
        elif tail != 'pointwise':
            raise InputError(f"tail must be 'transposed' or 'pointwise', got {tail!r}.")

    def _compute_features(self, inputs: Sequence[Tensor]) -> Tensor:
        x = concat_maps(self._transform_inputs(inputs), self.align_corners)
        if not self.refine:
            return x
        if torch.is_grad_enabled() or not hasattr(self.refine, 'ram'):
            residual: Tensor = self.refine(x)
            return x + residual
        # Without autograd, the later steps can update RAM's output in place.
        ram, *attention_modules = self.refine
        refined: Tensor = ram(x)
        for module in cast(list[SE | SAM], attention_modules):
            refined *= module.compute_factors(refined)
        return refined.add_(x)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        logits: Tensor = self.cls_seg(self._compute_features(inputs))
        return logits
