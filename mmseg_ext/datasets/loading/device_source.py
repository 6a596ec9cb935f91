"""Batches cropped on the device, from a dataset that stays in its memory."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.dataset import BaseDataset
from torch import Tensor

from ...runtime.compilation import CompiledFunction
from ...runtime.progress import track_progress
from ...runtime.transfer import move_to_device
from ...structures.batch import SampleMeta, SegBatch
from ..parallel import map_in_threads
from ..transforms.batched_crop import (
    Table,
    are_crops_equal,
    create_crop_tables,
    gather_crops,
    pack_pixels,
    stack_tables,
)
from .batch_source import load_in_workers
from .collation import Padding, add_padding_metadata, create_batch
from .sampling import SamplingPlan
from .split_pipeline import SplitPipeline, UnsupportedDatasetError

_BYTES_PER_PIXEL = 4


class _SampleCrop(NamedTuple):
    start: int
    rows: Table
    columns: Table
    meta: SampleMeta


class _BatchCrop(NamedTuple):
    #: The `starts`, `rows` and `columns` of `gather_crops`.
    arrays: list[np.ndarray]
    metas: list[SampleMeta]


class _CropSampler:
    """The host's part of the work, which reads no image. Workers get a copy."""

    def __init__(
        self, pipeline: SplitPipeline, shard: range, padding: Padding, max_bytes: int
    ) -> None:
        self._pipeline = pipeline
        self._padding = padding
        self._metas: dict[int, dict[str, Any]] = {}
        self.starts: dict[int, int] = {}
        self.pixel_count = 0
        metas = map_in_threads(pipeline.load_metadata, shard)
        for index, meta in zip(shard, metas, strict=True):
            self._metas[index], self.starts[index] = meta, self.pixel_count
            self.pixel_count += math.prod(meta['img_shape'])
            if self.pixel_count * _BYTES_PER_PIXEL > max_bytes:
                raise UnsupportedDatasetError(
                    f'it exceeds the {max_bytes / 1e9:.1f} GB available to it'
                )

    def sample_crop(self, index: int) -> _SampleCrop:
        source_meta = self._metas[index]
        crop, meta = self._pipeline.sample_crop(index, source_meta)
        tables = create_crop_tables(
            crop, source_meta['img_shape'][1], self._pipeline.interpolation
        )
        return _SampleCrop(self.starts[index], *tables, meta)

    def collate_crops(self, crops: list[_SampleCrop]) -> _BatchCrop:
        sizes = [(len(crop.rows), len(crop.columns)) for crop in crops]
        height, width = padded_size = self._padding.compute_size(sizes)
        arrays: list[np.ndarray] = [
            np.array([crop.start for crop in crops]),
            stack_tables([crop.rows for crop in crops], height),
            stack_tables([crop.columns for crop in crops], width),
        ]
        metas = [
            add_padding_metadata(crop.meta, size, padded_size)
            for crop, size in zip(crops, sizes, strict=True)
        ]
        return _BatchCrop(arrays, metas)


class DeviceBatchSource:
    """Keeps this rank's shard on `device` as uint8, and crops batches there.

    Args:
        loader_options: `DataLoader` arguments for the workers that sample the crops.
        max_bytes: The device memory that the shard may take.

    Raises:
        UnsupportedDatasetError: The shard is too large, or its pipeline has a step
            that only runs on the CPU.
    """

    def __init__(
        self,
        dataset: BaseDataset,
        plan: SamplingPlan,
        padding: Padding,
        loader_options: Mapping[str, Any],
        device: torch.device,
        max_bytes: int,
    ) -> None:
        pipeline = SplitPipeline(dataset)
        self._fill_values = pipeline.ignore_index, padding.seg_pad_val
        if not all(0 <= value <= 255 for value in self._fill_values):
            raise UnsupportedDatasetError('its padding label does not fit in uint8')
        self._plan = plan
        self.loader_options = loader_options
        self._sampler = _CropSampler(pipeline, plan.shard, padding, max_bytes)
        self._gather_crops: Callable[..., tuple[Tensor, Tensor]] = gather_crops
        self._pixels = torch.empty(
            self._sampler.pixel_count, dtype=torch.int32, device=device
        )
        self._upload_shard(pipeline)

    @property
    def byte_count(self) -> int:
        return self._pixels.nbytes

    def _upload_shard(self, pipeline: SplitPipeline) -> None:
        bounds = [*self._sampler.starts.values(), self._sampler.pixel_count]

        def upload_sample(item: tuple[int, tuple[int, int]]) -> None:
            index, (start, stop) = item
            self._pixels[start:stop] = pack_pixels(*pipeline.load_arrays(index))

        items = zip(self._plan.shard, itertools.pairwise(bounds), strict=True)
        uploads = map_in_threads(upload_sample, items)
        for _ in track_progress(uploads, len(self._plan.shard), 'Uploading'):
            pass

    def compile_cropping(self) -> None:
        """Crop later batches of the next shape in one fused kernel, if that agrees."""
        self._gather_crops = CompiledFunction(gather_crops, are_crops_equal)

    def iter_batches(self, start_iteration: int) -> Iterator[SegBatch]:
        for arrays, metas in load_in_workers(
            self._sampler.sample_crop,
            self._sampler.collate_crops,
            self._plan,
            start_iteration,
            # Small arrays pass through a pipe faster than through shared memory.
            dict(self.loader_options, pin_memory=False),
        ):
            starts, rows, columns = move_to_device(
                list(map(torch.from_numpy, arrays)), self._pixels.device
            )
            images, labels = self._gather_crops(
                self._pixels, starts, rows, columns, *self._fill_values
            )
            yield create_batch(images, dict(gt_sem_seg=labels), metas)
