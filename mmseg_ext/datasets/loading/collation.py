"""Stack samples into a `SegBatch`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...models.segmentors.row_spans import compute_input_span
from ...structures.batch import SampleMeta, SegBatch


class Padding(NamedTuple):
    """The padding settings of a `SegDataPreProcessor`."""

    size: tuple[int, int] | None = None
    size_divisor: int | None = None
    seg_pad_val: int = 255

    def compute_size(self, valid_sizes: Sequence[Sequence[int]]) -> tuple[int, int]:
        """Return the height and width of a batch whose samples have `valid_sizes`."""
        largest = np.max([*valid_sizes, self.size or (1, 1)], axis=0)
        divisor = self.size_divisor or 1
        height, width = (-(-largest // divisor) * divisor).tolist()
        return height, width


def add_padding_metadata(
    meta: SampleMeta, valid_size: Sequence[int], padded_size: tuple[int, int]
) -> SampleMeta:
    """Return `meta` with the keys that `SegDataPreProcessor` sets when it pads."""
    rows, columns = (b - a for a, b in zip(valid_size, padded_size, strict=True))
    return dict(
        meta,
        img_shape=tuple(valid_size),
        pad_shape=padded_size,
        padding_size=(0, columns, 0, rows),
    )


def create_batch(
    inputs: Tensor, maps: dict[str, Tensor], metas: list[SampleMeta]
) -> SegBatch:
    """Add the tensors that describe the padded samples in `metas`."""
    row_spans = [compute_input_span(meta, inputs.shape[2]) for meta in metas]
    return SegBatch(
        inputs=inputs,
        maps=maps,
        metas=metas,
        valid_sizes=torch.tensor([meta['img_shape'] for meta in metas]),
        row_spans=torch.tensor(row_spans),
    )


def collate_samples(samples: list[dict[str, Any]], padding: Padding) -> SegBatch:
    """Pad and stack the outputs of `PackSegInputs`, with class ids as uint8."""
    images = [sample['inputs'] for sample in samples]
    size = padding.compute_size([image.shape[1:] for image in images])
    records = [sample['data_samples'] for sample in samples]
    maps = {}
    for name, field in records[0].items():
        fields = [record.get(name).data for record in records]
        # A mask goes through LoadAnnotations as uint8, but a transform may widen it.
        fits_uint8 = (
            field.data.dtype == torch.int64
            and 0 <= padding.seg_pad_val <= 255
            and all(0 <= bound <= 255 for item in fields for bound in item.aminmax())
        )
        dtype = torch.uint8 if fits_uint8 else field.data.dtype
        maps[name] = _stack_padded(fields, size, padding.seg_pad_val, dtype)
    metas = [
        add_padding_metadata(record.metainfo, image.shape[1:], size)
        for record, image in zip(records, images, strict=True)
    ]
    return create_batch(_stack_padded(images, size, 0, images[0].dtype), maps, metas)


def _stack_padded(
    tensors: list[Tensor], size: tuple[int, int], fill_value: int, dtype: torch.dtype
) -> Tensor:
    batch = torch.empty(len(tensors), len(tensors[0]), *size, dtype=dtype)
    for target, tensor in zip(batch, tensors, strict=True):
        if target.shape != tensor.shape:
            target.fill_(fill_value)
        target[:, : tensor.shape[1], : tensor.shape[2]] = tensor
    return batch
