"""C-ENet's receptive field aggregation module, as a neck."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from mmseg.utils import OptConfigType, OptMultiConfig
from torch import Tensor

from ..features import concat_maps, select_maps
from ..layers import RAM
from ..layers.conv import BATCH_NORM, PRELU


@MODELS.register_module()
class RAMNeck(BaseModule):
    """A neck that appends x + RAM(x) to the backbone's maps, for `in_index=-1`.

    x concatenates the maps at `in_index`, which defaults to the first
    `len(in_channels)`, at the size of the first. It has `sum(in_channels)` channels.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        in_index: Sequence[int] | None = None,
        mid_channels: int = 32,
        branch_channels: int = 16,
        dilations: Sequence[int] = (1, 2, 4, 8),
        align_corners: bool = False,
        norm_cfg: OptConfigType = BATCH_NORM,
        act_cfg: OptConfigType = PRELU,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels = in_channels
        self.in_index = range(len(in_channels)) if in_index is None else in_index
        self.align_corners = align_corners
        self.ram = RAM(
            sum(in_channels),
            mid_channels,
            branch_channels,
            dilations,
            norm_cfg,
            act_cfg,
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        maps = select_maps(inputs, self.in_index, self.in_channels)
        x = concat_maps(maps, self.align_corners)
        return (*inputs, x + self.ram(x))
