"""DCF-DeepLab's decoder, as a neck."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from mmseg.utils import OptMultiConfig
from torch import Tensor, nn

from ...errors import InputError
from ..features import select_maps
from ..layers import DAFM


@MODELS.register_module()
class DAFMDecoder(BaseModule):
    """A chain of DAFMs, whose output is appended to the maps for `in_index=-1`.

    Args:
        in_channels: The channel counts of the maps to fuse, from shallow to deep.
            The chain starts from the last map.
        out_channels: The channel count after fusing each other map, in the same
            order. The output has `out_channels[0]` channels and the first map's size.
        in_index: The indices of those maps. Defaults to the first `len(in_channels)`.
        **dafm_args: Passed to each `DAFM`.
    """

    forwarded_arguments: ClassVar[dict[str, type]] = {'dafm_args': DAFM}

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: Sequence[int],
        in_index: Sequence[int] | None = None,
        init_cfg: OptMultiConfig = None,
        **dafm_args: Any,
    ) -> None:
        super().__init__(init_cfg)
        if len(in_channels) < 2 or len(out_channels) != len(in_channels) - 1:
            raise InputError(
                'DAFMDecoder requires at least 2 in_channels and one fewer '
                f'out_channels, got {in_channels} and {out_channels}.'
            )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.in_index = range(len(in_channels)) if in_index is None else in_index
        deep_channels = [*out_channels[1:], in_channels[-1]]
        stage_channels = zip(deep_channels, in_channels[:-1], out_channels, strict=True)
        self.stages = nn.ModuleList(
            DAFM(*channel_counts, **dafm_args) for channel_counts in stage_channels
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        *shallow_maps, x = select_maps(inputs, self.in_index, self.in_channels)
        for index in reversed(range(len(shallow_maps))):
            x = self.stages[index](x, shallow_maps[index])
        return (*inputs, x)
