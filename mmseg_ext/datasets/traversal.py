"""Traverse built datasets, through dataset wrappers and transform wrappers."""

from collections.abc import Iterator

from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset


def _iter_datasets(dataset: object) -> Iterator[tuple[object, bool]]:
    """Yield each node of the wrapper tree in post-order, and whether it is a leaf."""
    if hasattr(dataset, 'datasets'):
        children = list(dataset.datasets)
    else:
        children = [dataset.dataset] if hasattr(dataset, 'dataset') else []
    for child in children:
        yield from _iter_datasets(child)
    yield dataset, not children


def iter_leaf_datasets(dataset: object) -> Iterator[BaseDataset]:
    """Yield the datasets that read files, inside any wrappers."""
    for node, is_leaf in _iter_datasets(dataset):
        if is_leaf and hasattr(node, 'pipeline'):
            yield node


def iter_transforms(dataset: object) -> Iterator[BaseTransform]:
    """Yield every transform of `dataset`, including nested ones and a wrapper's."""
    for node, _ in _iter_datasets(dataset):
        yield from _iter_nested_transforms(getattr(node, 'pipeline', ()))


def _iter_nested_transforms(node: object) -> Iterator[BaseTransform]:
    if isinstance(node, list | tuple):
        for item in node:
            yield from _iter_nested_transforms(item)
        return
    if isinstance(node, BaseTransform):
        yield node
    for attribute in ('transforms', 'subroutines'):
        yield from _iter_nested_transforms(getattr(node, attribute, ()))
