"""Add the plugin's discovery, readers and validation to upstream dataset classes."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, cast

from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from ..config.traversal import iter_dataset_configs, list_transform_names
from .base import CheckedSegDataset


def _allocate_adapted_dataset(upstream_class: type) -> CheckedSegDataset:
    return object.__new__(_create_adapted_class(upstream_class))


@functools.cache
def _create_adapted_class(upstream_class: type) -> type[CheckedSegDataset]:
    """Insert `CheckedSegDataset` between `upstream_class` and `BaseSegDataset`."""

    # Spawned workers receive the dataset by pickle, which cannot import this class.
    def reduce_dataset(dataset: CheckedSegDataset) -> tuple[object, ...]:
        return _allocate_adapted_dataset, (upstream_class,), vars(dataset)

    bases: tuple[type, ...] = (CheckedSegDataset,)
    if upstream_class is not BaseSegDataset:
        bases = (upstream_class, *bases)
    return type(upstream_class.__name__, bases, dict(__reduce__=reduce_dataset))


def _resolve_dataset_class(dataset_config: Mapping[str, Any]) -> type | None:
    """Return the configured class, if it is a `BaseSegDataset`."""
    dataset_class = dataset_config.get('type')
    if isinstance(dataset_class, str):
        dataset_class = DATASETS.get(dataset_class)
    if isinstance(dataset_class, type) and issubclass(dataset_class, BaseSegDataset):
        return dataset_class
    return None


def _has_default_listing(dataset_class: type) -> bool:
    return all(
        getattr(dataset_class, method) is getattr(BaseSegDataset, method)
        for method in ('load_data_list', 'get_data_info')
    )


def _has_default_loaders(dataset_config: Mapping[str, Any]) -> bool:
    names = list_transform_names(dataset_config.get('pipeline'))
    loaders = [name for name in names if name.startswith('Load')]
    return 'LoadImageFromFile' in loaders and (
        'LoadAnnotations' in loaders or len(loaders) == 1
    )


def _has_local_files(dataset_config: Mapping[str, Any]) -> bool:
    prefixes = dataset_config.get('data_prefix') or {}
    locations = [dataset_config.get('data_root'), *prefixes.values()]
    is_remote = any('://' in str(location) for location in locations)
    return not is_remote and not dataset_config.get('backend_args')


def find_checked_class(
    dataset_config: Mapping[str, Any],
) -> type[CheckedSegDataset] | None:
    """Return the `CheckedSegDataset` class that is equivalent to `dataset_config`.

    Return None for a dataset with custom listing, custom loaders or remote files.
    """
    dataset_class = _resolve_dataset_class(dataset_config)
    if dataset_class is None or issubclass(dataset_class, CheckedSegDataset):
        return dataset_class
    is_adaptable = (
        _has_default_listing(dataset_class)
        and _has_default_loaders(dataset_config)
        and _has_local_files(dataset_config)
    )
    return _create_adapted_class(cast(type, dataset_class)) if is_adaptable else None


def adapt_dataloader_config(dataloader: dict[str, Any]) -> dict[str, Any]:
    """Copy the config `dataloader`, with a checked class for each adaptable dataset."""
    dataloader = copy.deepcopy(dataloader)
    for dataset_config in iter_dataset_configs(dataloader):
        if checked_class := find_checked_class(dataset_config):
            dataset_config['type'] = checked_class
    return dataloader


def keep_repeated_samples(dataloader: dict[str, Any]) -> dict[str, Any]:
    """Copy the config of a training `dataloader`, whose split lists may oversample."""
    dataloader = copy.deepcopy(dataloader)
    for dataset_config in iter_dataset_configs(dataloader):
        dataset_class = _resolve_dataset_class(dataset_config)
        if dataset_class and issubclass(dataset_class, CheckedSegDataset):
            dataset_config.setdefault('keep_repeats', True)
    return dataloader
