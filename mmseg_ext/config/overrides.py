"""Apply overrides, by dotted key, to a config."""

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from ..errors import InputError
from .override_validation import validate_override
from .schedule import rescale_schedulers
from .traversal import convert_to_list


def apply_overrides(cfg: Config, overrides: Mapping[str, object]) -> None:
    """Validate `overrides` and assign them to `cfg` in place.

    A new `train_cfg.max_iters` rescales the schedulers, unless `overrides` also sets
    the `begin` or `end` of one.
    """
    old_max_iters = (cfg.get('train_cfg') or {}).get('max_iters')
    for key in sorted(overrides, key=_get_assignment_order):
        validate_override(cfg, key, overrides[key])
        _assign_value(cfg, key, overrides[key])

    max_iters = overrides.get('train_cfg.max_iters', old_max_iters)
    if max_iters == old_max_iters:
        return
    if not isinstance(max_iters, int | float) or max_iters < 1 or max_iters % 1:
        raise InputError(
            f'train_cfg.max_iters must be a positive integer, got {max_iters!r}.'
        )
    cfg.train_cfg.max_iters = int(max_iters)
    has_scheduler_range = any(
        key.startswith('param_scheduler') and key.endswith(('.begin', '.end'))
        for key in overrides
    )
    if old_max_iters and cfg.get('param_scheduler') and not has_scheduler_range:
        cfg.param_scheduler = rescale_schedulers(
            convert_to_list(cfg.param_scheduler), old_max_iters, int(max_iters)
        )


def _get_assignment_order(key: str) -> tuple[bool, bool]:
    """Sort deletions first, then types, which determine the other valid keys."""
    return not key.endswith('._delete_'), not key.endswith('.type')


def _assign_value(cfg: Config, key: str, value: object) -> None:
    # Config.merge_from_dict can neither descend into None nor assign a list item.
    *parent_segments, last_segment = key.split('.')
    node: Any = cfg
    for segment in parent_segments:
        if isinstance(node, list | tuple):
            node = node[int(segment)]
            continue
        if node.get(segment) is None:
            node[segment] = {}
        elif isinstance(node[segment], tuple):
            node[segment] = list(node[segment])
        node = node[segment]
    if last_segment == '_delete_':
        node.clear()
    else:
        node[int(last_segment) if isinstance(node, list) else last_segment] = value
