from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .cbam import CBAM
from .conv import BATCH_NORM, RELU, LayerConfig, build_conv_block
from .mean import compute_mean


class DilatedBranches(nn.ModuleList):
    """One 3x3 conv per dilation. If `dense`, each also reads the earlier outputs."""

    def __init__(
        self,
        in_channels: int,
        channels: int,
        dilations: Sequence[int],
        dense: bool,
        norm_cfg: LayerConfig | None,
        act_cfg: LayerConfig | None,
    ) -> None:
        super().__init__()
        self.dense = dense
        for index, d in enumerate(dilations):
            width = in_channels + index * channels if dense else in_channels
            self.append(
                build_conv_block(
                    width, channels, 3, norm_cfg, act_cfg, padding=d, dilation=d
                )
            )

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        for branch in self:
            if self.dense and outputs:
                x = torch.cat([x, outputs[-1]], dim=1)
            outputs.append(branch(x))
        return outputs


class DenseASPP(nn.Module):
    """Concatenates a pooled branch, a 1x1 branch and the dilated ones.

    The defaults are DCF-DeepLab's MA-ASPP. Without `dense` and `attention`, which
    puts CBAM on the first two branches, it is DeepLabv3's ASPP.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int = 256,
        dilations: Sequence[int] = (6, 12, 18),
        dense: bool = True,
        attention: bool = True,
        norm_cfg: LayerConfig | None = BATCH_NORM,
        act_cfg: LayerConfig | None = RELU,
    ) -> None:
        super().__init__()
        self.out_channels = channels * (2 + len(dilations))
        self.pooled, self.pointwise = (
            nn.Sequential(
                build_conv_block(in_channels, channels, 1, norm_cfg, act_cfg),
                CBAM(channels) if attention else nn.Identity(),
            )
            for _ in range(2)
        )
        self.dilated = DilatedBranches(
            in_channels, channels, dilations, dense, norm_cfg, act_cfg
        )

    def forward(self, x: Tensor) -> Tensor:
        pointwise = self.pointwise(x)
        pooled = self.pooled(compute_mean(x, 2, 3))
        # A copy in the others' layout, or the concatenation would lose channels-last.
        pooled = torch.empty_like(pointwise).copy_(pooled.expand_as(pointwise))
        return torch.cat([pooled, pointwise, *self.dilated(x)], dim=1)
