"""The batch that a `BatchSource` yields and an `Objective` consumes."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

import torch
from torch import Tensor

#: A sample's metainfo, with MMSeg's keys.
SampleMeta = Mapping[str, object]


class SegBatch(TypedDict):
    """N samples, padded at the bottom and right to one height H and width W."""

    #: Images as (N, C, H, W), in the pipeline's channel order and dtype.
    inputs: Tensor
    #: Targets as (N, 1, H, W) by field name, such as 'gt_sem_seg'.
    maps: dict[str, Tensor]
    #: The unpadded height and width of each sample, as int64 (N, 2).
    valid_sizes: Tensor
    #: The `RowSpan` of each sample's H rows, as int64 (N, 3).
    row_spans: Tensor
    #: Absent inside a CUDA graph, which replays tensor operations only.
    metas: NotRequired[list[SampleMeta]]
    #: The random parameters of each color augmentation, added by the objective.
    color_parameters: NotRequired[list[Tensor]]


def create_valid_mask(valid_sizes: Tensor, height: int, width: int) -> Tensor:
    """Return a bool (N, `height`, `width`) mask that is False on padding."""
    rows = torch.arange(height, device=valid_sizes.device) < valid_sizes[:, :1]
    columns = torch.arange(width, device=valid_sizes.device) < valid_sizes[:, 1:]
    return rows[:, :, None] & columns[:, None]
