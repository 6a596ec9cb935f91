"""Statistics of the class ids in a dataset's masks."""

from collections.abc import Callable

import numpy as np
import torch
from mmengine.dataset import BaseDataset
from mmseg.datasets import LoadAnnotations
from numpy.typing import ArrayLike

from ...errors import raise_issues
from ...io.array_cache import CacheEntry
from ..base import CheckedSegDataset
from ..loading.cached_readers import CachedMaskReader
from ..parallel import map_across_ranks
from ..traversal import iter_leaf_datasets
from .validator import validate_dataset


def map_masks(
    dataset: BaseDataset, cache_key: str, function: Callable[[np.ndarray], ArrayLike]
) -> list[np.ndarray]:
    """Apply `function` to the (H, W) class ids of each sample of a leaf `dataset`.

    Results are cached under `cache_key`, which must identify `function` and its
    parameters. All ranks must call this.
    """
    is_checked = isinstance(dataset, CheckedSegDataset)
    reader = CachedMaskReader(dataset.mask_reader if is_checked else LoadAnnotations())

    def measure_sample(index: int) -> np.ndarray:
        data_info = dataset.get_data_info(index)
        key = f'{cache_key} of {reader.get_cache_key(data_info)}'
        return CacheEntry(data_info['seg_map_path'], key).read_or_compute(
            lambda: np.asarray(function(reader.read_array(data_info)))
        )

    return map_across_ranks(measure_sample, len(dataset), 'Reading masks')


def count_class_pixels(dataset: BaseDataset) -> torch.Tensor:
    """Return the int64 (C,) pixel counts of `dataset`, which may be a wrapper."""
    class_count = len(dataset.metainfo['classes'])

    def count_pixels(class_ids: np.ndarray) -> np.ndarray:
        return np.bincount(class_ids.ravel(), minlength=class_count)[:class_count]

    counts = []
    for leaf in iter_leaf_datasets(dataset):
        if isinstance(leaf, CheckedSegDataset):
            report = validate_dataset(leaf)
            raise_issues(report.issues)
            counts.append(report.get_class_pixel_counts(class_count))
        else:
            counts += map_masks(leaf, f'{class_count} counts', count_pixels)
    return torch.from_numpy(np.sum(counts, axis=0))
