"""Select the dataset that testing evaluates."""

import ast
import copy
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from mmengine.config import Config

from ..compat.config_bases import list_base_configs
from ..errors import InputError
from .traversal import MutableSection, Section, iter_dataset_configs

_LOCATION_KEYS = ('data_root', 'data_prefix', 'ann_file')
_VAL_PATTERN = re.compile(r'(?i)(?<![a-z])val(id(ation)?)?(?=annot|[^a-z]|$)')


def inherit_test_set(cfg: Config) -> None:
    """Replace the test set with the val set, unless the config defines a test set.

    MMEngine evaluates `test_dataloader = val_dataloader` in the base config, so a
    child config that changes `val_dataloader` would keep the base's test set.
    """
    val, test = _get_dataset(cfg, 'val'), _get_dataset(cfg, 'test')
    if val and test and val != test and _is_test_set_val(cfg, cfg.filename):
        test_pipeline = cfg.test_dataloader.dataset.get('pipeline')
        cfg.test_dataloader.dataset = copy.deepcopy(cfg.val_dataloader.dataset)
        if test_pipeline and _assigns_test_keys(cfg.filename, ('pipeline',)):
            for dataset in iter_dataset_configs(cfg.test_dataloader):
                dataset['pipeline'] = test_pipeline


def mirror_val_overrides(
    cfg: Config, overrides: Mapping[str, object]
) -> dict[str, object]:
    """Return `overrides`, with those that relocate the val set applied to test too."""
    val = _get_dataset(cfg, 'val')
    if not val or val != _get_dataset(cfg, 'test'):
        return dict(overrides)
    prefixes = tuple(f'val_dataloader.dataset.{key}' for key in _LOCATION_KEYS)
    mirrored = {
        f'test{key.removeprefix("val")}': value
        for key, value in overrides.items()
        if key.startswith(prefixes)
    }
    return mirrored | dict(overrides)


def add_missing_test_sections(cfg: Config) -> None:
    """Derive the test sections that the config lacks from their val counterparts."""
    for section in ('dataloader', 'evaluator'):
        if cfg.get(f'test_{section}') is None:
            cfg[f'test_{section}'] = copy.deepcopy(cfg.get(f'val_{section}'))
    if cfg.get('test_cfg') is None:
        cfg.test_cfg = dict(type='FastTestLoop')


def _get_dataset(cfg: Section | Config, split: str) -> Section:
    return (cfg.get(f'{split}_dataloader') or {}).get('dataset') or {}


def _is_test_set_val(cfg: Section | Config, filename: str) -> bool:
    """Return whether the last file in the inheritance chain to set test used val."""
    if _get_dataset(cfg, 'val') == _get_dataset(cfg, 'test'):
        return True
    if _assigns_test_keys(filename, _LOCATION_KEYS):
        return False
    return any(
        _get_test_source(base) == _get_test_source(cfg)
        and _is_test_set_val(base, base_filename)
        for base_filename, base in list_base_configs(filename)
    )


def _get_test_source(cfg: Section | Config) -> Section:
    """Return the keys of the test dataset that determine its samples."""
    dataset = _get_dataset(cfg, 'test')
    return {k: v for k, v in dataset.items() if k not in ('pipeline', '_scope_')}


def _assigns_test_keys(filename: str, keys: tuple[str, ...]) -> bool:
    """Return whether the file itself sets one of `keys` in `test_dataloader`."""
    if not filename.endswith('.py'):
        return False
    statements = map(ast.unparse, ast.parse(Path(filename).read_bytes()).body)
    return any(
        'test_dataloader' in statement and any(key in statement for key in keys)
        for statement in statements
    )


def select_split(dataset: MutableSection, split: str) -> None:
    """Point the config of a val `dataset` at `split`, for images and masks alike."""
    prefixes = dataset.get('data_prefix') or {}
    paths = {key: str(path) for key, path in prefixes.items() if path}
    renamed = {key: _rename_split(path, split) for key, path in paths.items()}
    unchanged = [key for key in paths if not _VAL_PATTERN.search(paths[key])]
    list_file = str(dataset.get('ann_file') or '')
    is_partial = 0 < len(unchanged) < len(paths)
    if _VAL_PATTERN.search(list_file) and not is_partial:
        dataset['ann_file'] = _rename_split(list_file, split)
        if not unchanged:
            prefixes.update(renamed)
        elif _has_split_subdirectory(dataset, split):
            dataset['ann_file'] = ''
            prefixes.update({key: f'{path}/{split}' for key, path in paths.items()})
    elif paths and not unchanged and not list_file:
        prefixes.update(renamed)
    elif is_partial or not _is_named_after(
        split, [list_file] if list_file else paths.values()
    ):
        key = f'data_prefix.{unchanged[0]}' if unchanged else 'ann_file'
        path = paths[unchanged[0]] if unchanged else list_file
        raise InputError(
            f"Selecting the split '{split}' requires 'val' in every path of the test "
            f"set, got {key}='{path}'. Override "
            'test_dataloader.dataset.data_prefix (img_path and seg_map_path) or '
            'ann_file instead.'
        )


def _is_named_after(split: str, paths: Iterable[str]) -> bool:
    return all(split in '/'.join(Path(path).parts[-2:]) for path in paths)


def _rename_split(path: str, split: str) -> str:
    """Replace 'val' in `path`. In an absolute path, only its last occurrence."""
    matches = list(_VAL_PATTERN.finditer(path))
    start = matches[-1].start() if matches and Path(path).is_absolute() else 0
    return path[:start] + _VAL_PATTERN.sub(lambda _: split, path[start:])


def _has_split_subdirectory(dataset: MutableSection, split: str) -> bool:
    """Return whether `split` has an image subdirectory and no list file."""
    root = Path(dataset.get('data_root') or '')
    images = root / dataset['data_prefix'].get('img_path', '')
    return not (root / dataset['ann_file']).exists() and (images / split).is_dir()
