"""Keep a validation loader's batches on the device between evaluations."""

from collections.abc import Iterator
from typing import Any

import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import Tensor
from torch.utils.data import DataLoader

from ..traversal import iter_leaf_datasets
from .split_pipeline import find_random_step

type _Batch = dict[str, list[Any]]


class ResidentLoader:
    """Iterates like `loader`. After one pass it reads no file and starts no worker.

    It streams from `loader` every time if the batches exceed `max_bytes`, or if the
    pipeline may be random.
    """

    def __init__(
        self, loader: DataLoader[Any], device: torch.device, max_bytes: int
    ) -> None:
        self._loader = loader
        self._device = device
        self._batches: list[_Batch] | None = None
        datasets = list(iter_leaf_datasets(loader.dataset))
        is_deterministic = datasets == [loader.dataset] and not find_random_step(
            datasets[0].pipeline.transforms
        )
        self._max_bytes = max_bytes if is_deterministic else 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[_Batch]:
        if self._batches is None:
            return self._record_batches()
        return (self._copy_batch(batch, torch.int64) for batch in self._batches)

    def _record_batches(self) -> Iterator[_Batch]:
        batches, byte_count = [], 0
        for batch in self._loader:
            if self._max_bytes:
                byte_count += sum(image.nbytes for image in batch['inputs'])
                byte_count += sum(map(_count_label_bytes, batch['data_samples']))
                if byte_count <= self._max_bytes:
                    batches.append(self._copy_batch(batch, torch.uint8))
                else:
                    batches, self._max_bytes = [], 0
            yield batch
        if self._max_bytes:
            self._batches = batches

    def _copy_batch(self, batch: _Batch, label_dtype: torch.dtype) -> _Batch:
        """Return new samples on the device, because predicting modifies a sample."""
        samples = [SegDataSample(metainfo=s.metainfo) for s in batch['data_samples']]
        for sample, source in zip(samples, batch['data_samples'], strict=True):
            if 'gt_sem_seg' in source:
                labels: Tensor = source.gt_sem_seg.data.to(label_dtype)
                sample.gt_sem_seg = PixelData(data=labels.to(self._device))
        images = [image.to(self._device) for image in batch['inputs']]
        return dict(inputs=images, data_samples=samples)


def _count_label_bytes(sample: SegDataSample) -> int:
    return int(sample.gt_sem_seg.data.numel()) if 'gt_sem_seg' in sample else 0
