"""Select and combine the feature maps that a backbone passes to a neck or a head."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import InputError
from .layers.resize import resize_to


def convert_memory_format(images: Tensor, *, channels_last: bool) -> Tensor:
    """Convert (N, C, H, W) `images` to channels-last, which later layers preserve."""
    if channels_last:
        return images.contiguous(memory_format=torch.channels_last)
    return images


def select_maps(
    maps: Sequence[Tensor], in_index: Sequence[int], in_channels: Sequence[int]
) -> list[Tensor]:
    """Return the `maps` at `in_index`, after checking that they have `in_channels`."""
    channel_counts = [x.shape[1] for x in maps]
    selected_counts = [
        channel_counts[index] if -len(maps) <= index < len(maps) else None
        for index in in_index
    ]
    if selected_counts != list(in_channels):
        raise InputError(
            f'in_channels={list(in_channels)} must match the feature maps at '
            f'in_index={list(in_index)}, but the maps have {channel_counts} channels. '
            'Set the index and the channel count of each map to read.'
        )
    return [maps[index] for index in in_index]


def concat_maps(maps: Sequence[Tensor], align_corners: bool = False) -> Tensor:
    """Resize (N, C, H, W) `maps` to the size of the first, and concatenate along C."""
    if len(maps) == 1:
        return maps[0]
    size = maps[0].shape[-2:]
    return torch.cat([resize_to(x, size, align_corners) for x in maps], dim=1)
