from typing import Any

from mmcv.cnn import ConvModule, build_activation_layer
from torch import nn

from .prelu import PReLU2d

#: An mmcv layer config, such as `dict(type='BN')`.
type LayerConfig = dict[str, Any]

BATCH_NORM = dict(type='BN')
PRELU = dict(type='PReLU')
RELU = dict(type='ReLU')


def build_activation(act_cfg: LayerConfig, channels: int) -> nn.Module:
    """Build `act_cfg`. A PReLU gets one slope per channel by default."""
    if act_cfg['type'] != 'PReLU':
        layer: nn.Module = build_activation_layer(act_cfg)
        return layer
    return PReLU2d(act_cfg.get('num_parameters', channels), act_cfg.get('init', 0.25))


def build_conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int | tuple[int, int],
    norm_cfg: LayerConfig | None,
    act_cfg: LayerConfig | None,
    **conv_args: Any,
) -> ConvModule:
    """Build a convolution followed by its normalization and activation."""
    block = ConvModule(
        in_channels,
        out_channels,
        kernel_size,
        norm_cfg=norm_cfg,
        act_cfg=act_cfg,
        **conv_args,
    )
    if act_cfg and act_cfg['type'] == 'PReLU':
        block.activate = build_activation(act_cfg, out_channels)
    return block


def init_kaiming_fan_in(model: nn.Module) -> None:
    """Initialize every convolution as HANet does. `ConvModule` uses fan-out."""
    for conv in model.modules():
        if isinstance(conv, nn.Conv1d | nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight, mode='fan_in', nonlinearity='relu')
            if conv.bias is not None:
                nn.init.zeros_(conv.bias)
