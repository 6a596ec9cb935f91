"""ENet's blocks (Paszke et al., 2016)."""

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from torch import Tensor, nn

from .conv import BATCH_NORM, PRELU, LayerConfig, build_activation, build_conv_block
from .pooling import max_pool, max_unpool, pad_to_even


class InitialBlock(nn.Module):
    """A stride-2 conv beside a max-pool of the image."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        norm_cfg: LayerConfig = BATCH_NORM,
        act_cfg: LayerConfig = PRELU,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels, out_channels - in_channels, 3, stride=2, padding=1, bias=False
        )
        _, self.norm = build_norm_layer(norm_cfg, out_channels)
        self.activate = build_activation(act_cfg, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.activate(
            self.norm(torch.cat([self.conv(x), max_pool(x)], dim=1))
        )
        return output


class _Residual(nn.Module):
    """Project to a quarter of the width, convolve, expand, and add a shortcut."""

    def __init__(
        self,
        project: nn.Module,
        conv: nn.Module,
        channels: int,
        dropout: float,
        norm_cfg: LayerConfig,
        act_cfg: LayerConfig,
    ) -> None:
        super().__init__()
        self.project = project
        self.conv = conv
        self.expand = build_conv_block(channels // 4, channels, 1, norm_cfg, None)
        self.dropout = nn.Dropout2d(dropout)
        self.activate = build_activation(act_cfg, channels)

    def compute_branch(self, x: Tensor) -> Tensor:
        output: Tensor = self.dropout(self.expand(self.conv(self.project(x))))
        return output


class Bottleneck(_Residual):
    """The main conv is a 3x3 with `dilation`, or if `asymmetric` a 5x1 and a 1x5."""

    def __init__(
        self,
        channels: int,
        dilation: int = 1,
        asymmetric: bool = False,
        dropout: float = 0.1,
        norm_cfg: LayerConfig = BATCH_NORM,
        act_cfg: LayerConfig = PRELU,
    ) -> None:
        inner = channels // 4
        project = build_conv_block(channels, inner, 1, norm_cfg, act_cfg)
        conv: nn.Module
        if asymmetric:
            conv = nn.Sequential(
                nn.Conv2d(inner, inner, (5, 1), padding=(2, 0), bias=False),
                build_conv_block(
                    inner, inner, (1, 5), norm_cfg, act_cfg, padding=(0, 2)
                ),
            )
        else:
            conv = build_conv_block(
                inner, inner, 3, norm_cfg, act_cfg, padding=dilation, dilation=dilation
            )
        super().__init__(project, conv, channels, dropout, norm_cfg, act_cfg)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.activate(x + self.compute_branch(x))
        return output


class DownsamplingBottleneck(_Residual):
    """Halves the size. The shortcut is a max-pool, padded with zero channels."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dropout: float = 0.1,
        norm_cfg: LayerConfig = BATCH_NORM,
        act_cfg: LayerConfig = PRELU,
    ) -> None:
        inner = out_channels // 4
        project = build_conv_block(in_channels, inner, 2, norm_cfg, act_cfg, stride=2)
        conv = build_conv_block(inner, inner, 3, norm_cfg, act_cfg, padding=1)
        super().__init__(project, conv, out_channels, dropout, norm_cfg, act_cfg)
        self.new_channels = out_channels - in_channels

    def forward(self, x: Tensor) -> Tensor:
        shortcut = F.pad(max_pool(x), (0, 0, 0, 0, 0, self.new_channels))
        output: Tensor = self.activate(shortcut + self.compute_branch(pad_to_even(x)))
        return output


class UpsamplingBottleneck(_Residual):
    """Undoes a `DownsamplingBottleneck`, whose input it takes as `pool_input`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dropout: float = 0.1,
        norm_cfg: LayerConfig = BATCH_NORM,
        act_cfg: LayerConfig = PRELU,
    ) -> None:
        inner = out_channels // 4
        project = build_conv_block(in_channels, inner, 1, norm_cfg, act_cfg)
        transposed = dict(type='ConvTranspose2d', output_padding=1)
        conv = build_conv_block(
            inner, inner, 3, norm_cfg, act_cfg, stride=2, padding=1, conv_cfg=transposed
        )
        super().__init__(project, conv, out_channels, dropout, norm_cfg, act_cfg)
        self.shortcut = build_conv_block(in_channels, out_channels, 1, norm_cfg, None)

    def forward(self, x: Tensor, pool_input: Tensor) -> Tensor:
        height, width = pool_input.shape[-2:]
        shortcut = max_unpool(self.shortcut(x), pool_input)
        output: Tensor = self.activate(
            shortcut + self.compute_branch(x)[..., :height, :width]
        )
        return output
