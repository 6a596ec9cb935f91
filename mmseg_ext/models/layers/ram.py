from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .conv import BATCH_NORM, PRELU, LayerConfig, build_conv_block


class RAM(nn.Module):
    """C-ENet's receptive field aggregation module (equations 2 and 3).

    Dilated convs run in parallel, which avoids gridding artifacts.
    The output is as wide as the input.
    """

    def __init__(
        self,
        channels: int,
        mid_channels: int = 32,
        branch_channels: int = 16,
        dilations: Sequence[int] = (1, 2, 4, 8),
        norm_cfg: LayerConfig | None = BATCH_NORM,
        act_cfg: LayerConfig | None = PRELU,
    ) -> None:
        super().__init__()
        self.reduce = build_conv_block(
            channels, mid_channels, 3, norm_cfg, act_cfg, padding=1
        )
        self.branches = nn.ModuleList(
            build_conv_block(
                mid_channels,
                branch_channels,
                3,
                norm_cfg,
                act_cfg,
                padding=d,
                dilation=d,
            )
            for d in dilations
        )
        self.fuse = build_conv_block(
            branch_channels * len(dilations), channels, 1, norm_cfg, act_cfg
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        output: Tensor = self.fuse(
            torch.cat([branch(x) for branch in self.branches], dim=1)
        )
        return output
