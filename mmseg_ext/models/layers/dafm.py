import torch
from torch import Tensor, nn

from ...errors import InputError
from .cbam import CBAM
from .conv import BATCH_NORM, RELU, LayerConfig, build_conv_block
from .resize import compute_resized_mean, resize_to
from .se import SE


class DAFM(nn.Module):
    """DCF-DeepLab's fusion of a deep map L and a shallow map H (equations 7 to 10).

    It returns conv(H + CBAM(H) * SE(L')), where L' is L at the size of H.

    Args:
        project: Which map a 1x1 conv brings to the other's width: 'shallow' or 'deep'.
        deep_signal: What SE gives the product: the scaled 'features' of L', or
            its channel 'weights' alone.
        attention: If False, return conv(H + L'): the baseline with no attention.
        reorder: Project and scale L before it is upsampled. The result is the same.
    """

    def __init__(
        self,
        deep_channels: int,
        shallow_channels: int,
        out_channels: int,
        project: str = 'shallow',
        deep_signal: str = 'features',
        attention: bool = True,
        reorder: bool = True,
        align_corners: bool = False,
        norm_cfg: LayerConfig | None = BATCH_NORM,
        act_cfg: LayerConfig | None = RELU,
    ) -> None:
        super().__init__()
        if project not in ('shallow', 'deep') or deep_signal not in (
            'features',
            'weights',
        ):
            raise InputError(
                "DAFM requires project='shallow' or 'deep', and deep_signal='features' "
                f"or 'weights', got '{project}' and '{deep_signal}'."
            )
        self.deep_signal = deep_signal
        self.attention = attention
        self.reorder = reorder
        self.align_corners = align_corners
        self.project_deep: nn.Module = nn.Identity()
        self.project_shallow: nn.Module = nn.Identity()
        if project == 'shallow':
            width = deep_channels
            self.project_shallow = build_conv_block(
                shallow_channels, width, 1, norm_cfg, act_cfg
            )
        else:
            width = shallow_channels
            self.project_deep = nn.Conv2d(deep_channels, width, 1)
        if attention:
            self.se = SE(width, min_hidden=8)
            self.cbam = CBAM(width)
        self.fuse = build_conv_block(width, out_channels, 1, norm_cfg, act_cfg)

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:
        shallow = self.project_shallow(shallow)
        size = shallow.shape[-2:]
        if not self.reorder:
            deep = resize_to(deep, size, self.align_corners)
        deep = self.project_deep(deep)
        if not self.attention:
            output: Tensor = self.fuse(
                shallow + resize_to(deep, size, self.align_corners)
            )
            return output
        signal = self.se.compute_factors(
            compute_resized_mean(deep, size, self.align_corners)
        )
        if self.deep_signal == 'features':
            signal = resize_to(deep * signal, size, self.align_corners)
        output = self.fuse(torch.addcmul(shallow, self.cbam(shallow), signal))
        return output
