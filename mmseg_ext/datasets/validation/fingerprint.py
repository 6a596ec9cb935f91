"""Identify a dataset by its content, independently of where it is stored."""

import hashlib
import os
from collections.abc import Iterable
from typing import TypedDict

from mmengine.dataset import BaseDataset

from ..base import CheckedSegDataset
from ..traversal import iter_leaf_datasets
from .validator import list_sample_records

#: The key of the training set's fingerprint in a checkpoint's `meta.mmseg_ext`.
FINGERPRINT_KEY = 'dataset_fingerprint'


class DatasetFingerprint(TypedDict):
    """Built-in types only. Each list has one item per leaf dataset."""

    sample_count: int
    #: The space-separated, sorted digests of the images.
    image_digests: str
    #: A digest of the masks, each combined with its image.
    masks_digest: str
    class_ids: list[dict[str, int]]
    image_max_value: list[int | None]


def compute_dataset_fingerprint(dataset: object) -> DatasetFingerprint:
    """Fingerprint `dataset`, which may be a wrapper. All ranks must call this."""
    records = list_sample_records(dataset)
    leaves = list(iter_leaf_datasets(dataset))
    return DatasetFingerprint(
        sample_count=len(records),
        image_digests=' '.join(sorted(record.image_digest for record in records)),
        masks_digest=_hash_unordered(r.image_digest + r.mask_digest for r in records),
        class_ids=[_get_class_ids(leaf) for leaf in leaves],
        image_max_value=[getattr(leaf, 'image_max_value', None) for leaf in leaves],
    )


def describe_fingerprint_changes(
    stored: DatasetFingerprint, current: DatasetFingerprint
) -> list[str]:
    """Return one clause per difference, or an empty list for the same dataset."""
    changes = []
    if stored['image_digests'] != current['image_digests']:
        old, new = get_image_digests(stored), get_image_digests(current)
        changes.append(
            f'the training images changed ({len(new - old)} added and '
            f'{len(old - new)} removed, from {stored["sample_count"]} samples to '
            f'{current["sample_count"]})'
        )
    elif stored['masks_digest'] != current['masks_digest']:
        changes.append('the content of the training masks changed')
    for key in ('class_ids', 'image_max_value'):
        if stored[key] != current[key]:
            before, after = (', '.join(map(str, f[key])) for f in (stored, current))
            changes.append(f'{key} changed from {before} to {after}')
    return changes


def get_image_digests(fingerprint: DatasetFingerprint) -> set[str]:
    return set(fingerprint['image_digests'].split())


def hash_image_names(paths: Iterable[str]) -> str:
    """Return a checkpoint's `train_images`: a digest of the file names, in order."""
    names = [os.path.basename(path) for path in paths]
    return hashlib.sha256(repr(names).encode()).hexdigest()[:16]


def _get_class_ids(dataset: BaseDataset) -> dict[str, int]:
    if isinstance(dataset, CheckedSegDataset):
        return {str(k): int(v) for k, v in dataset.label_mapping.class_ids.items()}
    label_map = getattr(dataset, 'label_map', None) or {}
    return {str(label): int(class_id) for label, class_id in label_map.items()} | {
        'reduce_zero_label': int(getattr(dataset, 'reduce_zero_label', False))
    }


def _hash_unordered(digests: Iterable[str]) -> str:
    return hashlib.sha256(' '.join(sorted(digests)).encode()).hexdigest()[:16]
