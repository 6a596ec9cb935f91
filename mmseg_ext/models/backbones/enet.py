"""The encoders of ENet and C-ENet."""

from typing import Any

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from mmseg.utils import ConfigType, OptMultiConfig
from torch import Tensor, nn

from ..features import convert_memory_format
from ..layers import (
    Bottleneck,
    DownsamplingBottleneck,
    InitialBlock,
    UpsamplingBottleneck,
)
from ..layers.conv import BATCH_NORM, PRELU

# Blocks 2.1 to 2.8. ENet repeats them as 3.0 to 3.7.
CONTEXT_BLOCKS: tuple[dict[str, Any], ...] = (
    dict(),
    dict(dilation=2),
    dict(asymmetric=True),
    dict(dilation=4),
    dict(),
    dict(dilation=8),
    dict(asymmetric=True),
    dict(dilation=16),
)


class _Encoder(BaseModule):
    """The initial block and stages 1 and 2, which ENet and C-ENet have in common."""

    stage1_depth: int
    #: Children that stay in float32 in reduced-precision inference. The initial block
    #: is cheap, and its rounding error changes the most predictions.
    float32_modules = ('initial',)

    def __init__(
        self,
        in_channels: int = 3,
        dropout_ratios: tuple[float, float] = (0.01, 0.1),
        channels_last: bool = True,
        norm_cfg: ConfigType = BATCH_NORM,
        act_cfg: ConfigType = PRELU,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        self.channels_last = channels_last
        stage1_args: dict[str, Any] = dict(
            dropout=dropout_ratios[0], norm_cfg=norm_cfg, act_cfg=act_cfg
        )
        stage2_args: dict[str, Any] = dict(stage1_args, dropout=dropout_ratios[1])
        self.initial = InitialBlock(in_channels, 16, norm_cfg, act_cfg)
        self.stage1 = nn.Sequential(
            DownsamplingBottleneck(16, 64, **stage1_args),
            *(Bottleneck(64, **stage1_args) for _ in range(self.stage1_depth)),
        )
        self.stage2 = nn.Sequential(
            DownsamplingBottleneck(64, 128, **stage2_args),
            *(Bottleneck(128, **options, **stage2_args) for options in CONTEXT_BLOCKS),
        )
        self._add_last_stage(**stage2_args)

    def _add_last_stage(self, **block_args: Any) -> None:
        raise NotImplementedError

    def _run_common_stages(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        image = convert_memory_format(image, channels_last=self.channels_last)
        half = self.initial(image)
        quarter = self.stage1(half)
        return half, quarter, self.stage2(quarter)


@MODELS.register_module()
class ENet(_Encoder):
    """ENet's encoder. It returns 16, 64 and 128 channels at strides 2, 4 and 8.

    Args:
        dropout_ratios: The channel dropout probability in stage 1 and in later stages.
        channels_last: Compute in the channels-last memory format.
    """

    stage1_depth = 4

    def _add_last_stage(self, **block_args: Any) -> None:
        self.stage3 = nn.Sequential(
            *(Bottleneck(128, **options, **block_args) for options in CONTEXT_BLOCKS)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        half, quarter, eighth = self._run_common_stages(image)
        return half, quarter, self.stage3(eighth)


@MODELS.register_module()
class CENet(_Encoder):
    """C-ENet's encoder, a truncated ENet with the same arguments as `ENet`.

    It returns the outputs of blocks 1.2 and 4.0, each with 64 channels at stride 4.
    """

    stage1_depth = 2

    def _add_last_stage(self, **block_args: Any) -> None:
        self.upsample = UpsamplingBottleneck(128, 64, **block_args)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        _, quarter, eighth = self._run_common_stages(image)
        return quarter, self.upsample(eighth, quarter)
