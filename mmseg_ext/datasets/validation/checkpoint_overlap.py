"""Detect the training images of a checkpoint in an evaluation split."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mmseg.registry import DATASETS

from ...config.traversal import iter_dataset_configs
from ...errors import InputError
from ..upstream_adapter import find_checked_class
from .fingerprint import FINGERPRINT_KEY, get_image_digests, hash_image_names
from .leakage import ALLOW_OVERLAP_KEY
from .report import SampleRecord


def find_trained_images(
    metadata: Mapping[str, Any], evaluated: Sequence[SampleRecord]
) -> list[str]:
    """Return the paths of the annotated images that the checkpoint was trained on.

    Args:
        metadata: The checkpoint's `meta.mmseg_ext`.

    Raises:
        InputError: If there is no fingerprint, and the train split has changed.
    """
    records = [record for record in evaluated if record.mask_digest]
    if not (fingerprint := metadata.get(FINGERPRINT_KEY)):
        return _match_by_path(metadata, [record.image_path for record in records])
    train_digests = get_image_digests(fingerprint)
    return [
        record.image_path
        for record in records
        if record.image_digest in train_digests and not record.is_blank
    ]


def _match_by_path(metadata: Mapping[str, Any], paths: Sequence[str]) -> list[str]:
    listed_paths = _list_training_images(metadata.get('config', {}))
    train_paths = set(map(os.path.realpath, listed_paths))
    real_paths = {path: os.path.realpath(path) for path in paths}
    train_directories = set(map(os.path.dirname, train_paths))
    directories = set(map(os.path.dirname, real_paths.values()))
    stored_digest = metadata.get('train_images')
    is_stale = stored_digest not in (None, hash_image_names(listed_paths))
    if is_stale and train_directories & directories:
        raise InputError(
            'The train split has changed since the loaded checkpoint was saved, and '
            'has a directory in common with the scored images, which may be training '
            'images. Restore the original split lists, or set '
            f'{ALLOW_OVERLAP_KEY}=True.'
        )
    return [path for path, real_path in real_paths.items() if real_path in train_paths]


def _list_training_images(config: Mapping[str, Any]) -> list[str]:
    paths: list[str] = []
    for dataset_config in iter_dataset_configs(config.get('train_dataloader') or {}):
        # A dotted type would import a module that the checkpoint names.
        if dataset_config.get('type') not in DATASETS.module_dict:
            continue
        if (dataset_class := find_checked_class(dataset_config)) is None:
            continue
        try:
            dataset = DATASETS.build(
                dict(dataset_config, type=dataset_class, pipeline=[], keep_repeats=True)
            )
        except InputError:
            # The training data is not on this machine.
            continue
        paths += [dataset.get_data_info(i)['img_path'] for i in range(len(dataset))]
    return paths
