"""Backbones from the timm library."""

from collections.abc import Mapping
from typing import Any

from mmseg.models import TIMMBackbone
from mmseg.registry import MODELS
from mmseg.utils import OptMultiConfig
from torch import Tensor

from ...errors import InputError
from ..features import convert_memory_format


@MODELS.register_module()
class TimmFeatures(TIMMBackbone):
    """A backbone that returns a timm model's feature maps.

    Construction downloads nothing. Training loads the weights that
    `init_cfg=dict(type='StrictPretrained', checkpoint=...)` names.

    Args:
        dilations: Dilation overrides, by the module name of the convolution.
        final_conv: Also return the map that the classifier pools. In MobileNetV2 and
            EfficientNet it comes from a 1x1 convolution that `features_only` omits.
        **timm_args: Passed to `timm.create_model`, such as `out_indices`.
    """

    def __init__(
        self,
        model_name: str,
        dilations: Mapping[str, int] | None = None,
        channels_last: bool = True,
        init_cfg: OptMultiConfig = None,
        final_conv: bool = False,
        **timm_args: Any,
    ) -> None:
        if timm_args.pop('pretrained', None) or ':' in model_name:
            raise InputError(
                "TimmFeatures accepts neither pretrained=True nor a ':' in model_name, "
                f'got model_name={model_name!r}. Load weights with '
                "init_cfg=dict(type='StrictPretrained', checkpoint='timm/NAME.TAG')."
            )
        self.final_conv = final_conv
        if final_conv:
            self.out_indices = timm_args.pop('out_indices', None)
            timm_args.update(features_only=False, num_classes=0)
        super().__init__(model_name, pretrained=False, init_cfg=init_cfg, **timm_args)
        self.channels_last = channels_last
        for name, dilation in (dilations or {}).items():
            conv = self.timm_model.get_submodule(name)
            conv.dilation = (dilation, dilation)
            conv.padding = tuple(dilation * (size // 2) for size in conv.kernel_size)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        image = convert_memory_format(image, channels_last=self.channels_last)
        if not self.final_conv:
            return tuple(self.timm_model(image))
        final_map, maps = self.timm_model.forward_intermediates(image, self.out_indices)
        return (*maps, final_map)
