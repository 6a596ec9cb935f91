"""ENet's decode head."""

from collections.abc import Sequence
from typing import Any

from mmseg.registry import MODELS
from mmseg.utils import ConfigType
from torch import Tensor, nn

from ..layers import Bottleneck, UpsamplingBottleneck
from ..layers.conv import BATCH_NORM, PRELU
from .base import MultiMapHead


@MODELS.register_module()
class ENetHead(MultiMapHead):
    """ENet's decoder: stages 4 and 5, and the transposed classifier.

    It reads maps at strides 2, 4 and 8. The first two provide the unpooling indices.
    """

    max_crop_margin = 1

    def __init__(
        self,
        in_channels: Sequence[int] = (16, 64, 128),
        block_dropout_ratio: float = 0.1,
        dropout_ratio: float = 0.0,
        norm_cfg: ConfigType = BATCH_NORM,
        act_cfg: ConfigType = PRELU,
        **kwargs: Any,
    ) -> None:
        half, quarter, eighth = in_channels
        layer_args: dict[str, Any] = dict(norm_cfg=norm_cfg, act_cfg=act_cfg)
        super().__init__(
            in_channels, half, dropout_ratio=dropout_ratio, **layer_args, **kwargs
        )
        layer_args['dropout'] = block_dropout_ratio
        self.upsample4 = UpsamplingBottleneck(eighth, quarter, **layer_args)
        self.stage4 = nn.Sequential(
            *(Bottleneck(quarter, **layer_args) for _ in range(2))
        )
        self.upsample5 = UpsamplingBottleneck(quarter, half, **layer_args)
        self.stage5 = Bottleneck(half, **layer_args)
        self.conv_seg = nn.ConvTranspose2d(half, self.out_channels, 2, stride=2)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        half, quarter, eighth = self._transform_inputs(inputs)
        x = self.stage4(self.upsample4(eighth, quarter))
        x = self.stage5(self.upsample5(x, half))
        logits: Tensor = self.cls_seg(x)
        return logits
