"""DCF-DeepLab's decode head."""

from collections.abc import Sequence
from typing import Any

from mmseg.registry import MODELS
from mmseg.utils import OptConfigType
from torch import Tensor, nn

from ...errors import InputError
from ..layers import CBAM, SE, DenseASPP
from ..layers.conv import BATCH_NORM, RELU, build_conv_block
from .base import MultiMapHead

_OUTPUT_ATTENTION = {None: nn.Identity, 'se': SE, 'cbam': CBAM}


@MODELS.register_module()
class MAASPPHead(MultiMapHead):
    """DCF-DeepLab's head: MA-ASPP on the last map, then an optional decoder.

    Args:
        in_channels: The channel counts of the maps at `in_index`, from shallow to
            deep. Without `decoder`, there is only the deep map.
        dense, attention: See `DenseASPP`. With neither, this is DeepLabv3's head.
        output_attention: 'se' or 'cbam' on the ASPP's output (the paper's table 3).
        decoder: The config of a `DAFMDecoder`. This head sets its `in_channels`.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: int = 256,
        dilations: Sequence[int] = (6, 12, 18),
        dense: bool = True,
        attention: bool = True,
        output_attention: str | None = None,
        decoder: OptConfigType = None,
        norm_cfg: OptConfigType = BATCH_NORM,
        act_cfg: OptConfigType = RELU,
        **kwargs: Any,
    ) -> None:
        layer_args: dict[str, Any] = dict(norm_cfg=norm_cfg, act_cfg=act_cfg)
        super().__init__(in_channels, channels, **layer_args, **kwargs)
        *shallow, deep = self.in_channels
        if bool(shallow) != bool(decoder):
            raise InputError(
                'MAASPPHead requires one map without a decoder and several with one, '
                f'got in_channels={self.in_channels} and decoder={decoder}.'
            )
        if output_attention not in _OUTPUT_ATTENTION:
            raise InputError(
                "output_attention must be 'se', 'cbam' or None, got "
                f'{output_attention!r}.'
            )
        self.aspp = DenseASPP(deep, channels, dilations, dense, attention, **layer_args)
        self.project = build_conv_block(
            self.aspp.out_channels, channels, 1, **layer_args
        )
        self.output_attention = _OUTPUT_ATTENTION[output_attention](channels)
        self.decoder = None
        if decoder:
            defaults = dict(layer_args, align_corners=self.align_corners)
            self.decoder = MODELS.build(
                {**defaults, **decoder, 'in_channels': [*shallow, channels]}
            )
            self.conv_seg = nn.Conv2d(
                self.decoder.out_channels[0], self.out_channels, 1
            )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *shallow, deep = self._transform_inputs(inputs)
        x = self.output_attention(self.project(self.aspp(deep)))
        # Dropout precedes the decoder, which has too few channels to tolerate it.
        x = self.dropout(x) if self.dropout else x
        if self.decoder is not None:
            x = self.decoder([*shallow, x])[-1]
        logits: Tensor = self.conv_seg(x)
        return logits
