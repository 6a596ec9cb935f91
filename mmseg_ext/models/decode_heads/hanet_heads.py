"""The DeepLabv3+ heads of HANet's reference code, which differ from MMSeg's."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import DenseASPP
from ..layers.conv import (
    BATCH_NORM,
    RELU,
    build_activation,
    build_conv_block,
    init_kaiming_fan_in,
)
from ..layers.resize import resize_to
from .base import MultiMapHead


class _ReferenceHead(MultiMapHead):
    """The defaults and the weight initialization of the reference code."""

    def __init__(self, *args: Any, align_corners: bool = True, **kwargs: Any) -> None:
        kwargs = dict(norm_cfg=BATCH_NORM, act_cfg=RELU, init_cfg=None) | kwargs
        super().__init__(*args, align_corners=align_corners, **kwargs)

    def init_weights(self) -> None:
        if self.init_cfg:
            super().init_weights()
        else:
            init_kaiming_fan_in(self)


@MODELS.register_module()
class HANetDeepLabHead(_ReferenceHead):
    """DeepLabv3+ with non-separable convolutions, on a stride-4 map and a deep map."""

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 256,
        skip_channels: int = 48,
        dilations: Sequence[int] = (6, 12, 18),
        dropout_ratio: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, channels, dropout_ratio=dropout_ratio, **kwargs)
        shallow, deep = in_channels
        layer_args: dict[str, Any] = dict(norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
        self.aspp = DenseASPP(
            deep, channels, dilations, dense=False, attention=False, **layer_args
        )
        self.project = build_conv_block(
            self.aspp.out_channels, channels, 1, **layer_args
        )
        self.skip = build_conv_block(shallow, skip_channels, 1, **layer_args)
        self.decoder = nn.Sequential(
            build_conv_block(
                skip_channels + channels, channels, 3, padding=1, **layer_args
            ),
            build_conv_block(channels, channels, 3, padding=1, **layer_args),
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        shallow, deep = self._transform_inputs(inputs)
        x = resize_to(
            self.project(self.aspp(deep)), shallow.shape[2:], self.align_corners
        )
        x = self.decoder(torch.cat([self.skip(shallow), x], dim=1))
        logits: Tensor = self.cls_seg(x)
        return logits


@MODELS.register_module()
class HANetAuxHead(_ReferenceHead):
    """The auxiliary head, whose loss downsamples the labels to the logits' size."""

    def __init__(self, in_channels: int, channels: int = 512, **kwargs: Any) -> None:
        super().__init__(in_channels, channels, **kwargs)
        self.conv = nn.Conv2d(in_channels, channels, 3, padding=1)
        _, self.norm = build_norm_layer(self.norm_cfg, channels)
        self.activate = build_activation(self.act_cfg, channels)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        (x,) = self._transform_inputs(inputs)
        logits: Tensor = self.cls_seg(self.activate(self.norm(self.conv(x))))
        return logits

    def compute_loss_from_labels(
        self, logits: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        labels = F.interpolate(labels.float(), logits.shape[2:], mode='nearest').long()
        return super().compute_loss_from_labels(logits, labels)
