"""Traverse the sections of a config."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

#: A section of a config. Its values may have any type.
Section = Mapping[str, Any]
MutableSection = dict[str, Any]

DATALOADER_KEYS = ('train_dataloader', 'val_dataloader', 'test_dataloader')


def iter_dataset_configs(section: Section) -> Iterator[Any]:
    """Yield the dataset configs of the dataloader `section`, inside any wrappers."""
    children = section.get('dataset') or section.get('datasets') or []
    for dataset in convert_to_list(children):
        if not isinstance(dataset, dict):
            continue
        if 'dataset' in dataset or 'datasets' in dataset:
            yield from iter_dataset_configs(dataset)
        else:
            yield dataset


def convert_to_list(section: object) -> list[Any]:
    """Return the items of `section`, which is either a sequence or a single item."""
    return list(section) if isinstance(section, list | tuple) else [section]


def get_type_name(section: object) -> str:
    """Return the unscoped class name of a config section or of a built component.

    `type='Resize'`, `type='mmseg.Resize'`, `type=Resize` and a `Resize` instance all
    give 'Resize'. A section without `type` gives ''.
    """
    component = section.get('type', '') if isinstance(section, Mapping) else section
    if isinstance(component, str):
        return component.rpartition('.')[2]
    return getattr(component, '__name__', type(component).__name__)


def map_transforms(node: object, function: Callable[[Any], object]) -> Any:
    """Copy the pipeline `node` with `function` applied, also inside wrappers."""
    if isinstance(node, list | tuple):
        return [map_transforms(item, function) for item in node]
    if isinstance(node, Mapping) and node.get('transforms'):
        node = dict(node, transforms=map_transforms(node['transforms'], function))
    return function(node)


def list_transform_names(pipeline: object) -> list[str]:
    """Return the type name of each transform in `pipeline`, also inside wrappers."""
    names: list[str] = []
    map_transforms(pipeline or [], lambda step: names.append(get_type_name(step)))
    return names
