"""Reject a config override that would have no effect."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry
from mmengine.runner import LogProcessor, Runner
from mmseg import registry as mmseg_registry
from torch.utils.data import DataLoader

from ..errors import InputError, suggest_closest_match
from .signatures import Component, get_forwarded_arguments, list_parameters
from .traversal import DATALOADER_KEYS, Section

_RUNNER_KEYS = {
    *list_parameters(Runner),
    'activation_checkpointing',
    'allow_train_overlap',
    'check_data',
    'compile',
    'efficient_conv_bn_eval',
    'find_unused_parameters',
    'model_wrapper_cfg',
    'runner_type',
    'sync_bn',
    'tta_model',
    'tta_pipeline',
} - {'cfg'}
_DATALOADER_ARGUMENTS = {
    *list_parameters(DataLoader),
    'num_batch_per_epoch',
    'disable_subprocess_warning',
}
#: The valid keys of each section that has no `type`, by the section's name.
_UNTYPED_SECTION_KEYS = {
    **dict.fromkeys(DATALOADER_KEYS, _DATALOADER_ARGUMENTS),
    'randomness': set(list_parameters(Runner.set_randomness)),
    'log_processor': set(list_parameters(LogProcessor)),
    'auto_scale_lr': {'enable', 'base_batch_size'},
    'env_cfg': {'cudnn_benchmark', 'mp_cfg', 'dist_cfg', 'resource_limit'},
    'mp_cfg': {'mp_start_method', 'opencv_num_threads'},
    'test_cfg': {'mode', 'crop_size', 'stride', 'size', 'size_divisor', 'fp16'},
    'data_prefix': {'img_path', 'seg_map_path'},
}
#: The keys that MMEngine removes before it calls a constructor, by top-level section.
_BUILDER_KEYS = {
    'optim_wrapper': {'constructor', 'paramwise_cfg'},
    'default_hooks': {'priority'},
    'custom_hooks': {'priority'},
    'train_cfg': {'by_epoch', 'max_epochs'},
    'param_scheduler': {'convert_to_iter_based'},
}


def validate_override(cfg: Config, key: str, value: object) -> None:
    """Raise `InputError` unless a component of `cfg` reads the dotted `key`."""
    segments = key.split('.')
    _validate_top_level_key(cfg, key, segments[0])
    parent: Section = {}
    node: Any = cfg.get(segments[0])
    for depth, segment in enumerate(segments[1:], start=1):
        path = segments[:depth]
        prefix = f"Cannot override {key}: '{'.'.join(path)}'"
        if isinstance(node, list | tuple):
            if not segment.isdigit() or int(segment) >= len(node):
                raise InputError(
                    f'{prefix} is a list. Follow it with an index below {len(node)}.'
                )
            parent, node = {}, node[int(segment)]
            continue
        if node is not None and not isinstance(node, Mapping):
            raise InputError(f'{prefix} is the value {node!r}, and has no keys.')
        node = node or {}
        if segment not in {*node, 'type', '_delete_', '_scope_'}:
            valid_keys = _list_valid_keys(path, node, parent)
            hint = suggest_closest_match(
                segment, map(str, {*node, *(valid_keys or ())})
            )
            if valid_keys is not None:
                is_invalid = segment not in valid_keys
            elif segments[depth + 1 :] == ['type']:
                # A new section that specifies its type is intentional.
                return
            else:
                is_invalid = bool(hint) or path == ['default_hooks']
            if is_invalid:
                raise InputError(f"{prefix} has no key '{segment}'.{hint}")
        parent, node = node, node.get(segment)
    _validate_value_type(key, node, value)


def _validate_top_level_key(cfg: Config, key: str, name: str) -> None:
    is_shadowed = name == 'data_preprocessor' and name in (cfg.get('model') or {})
    if name in _RUNNER_KEYS and not is_shadowed:
        return
    if name not in cfg:
        raise InputError(
            f"Cannot override {key}: there is no setting '{name}'."
            + suggest_closest_match(name, {*_RUNNER_KEYS, 'data_root'})
        )
    sections = {k: v for k, v in cfg.items() if k in _RUNNER_KEYS and k != name}
    copies = [path + key[len(name) :] for path in _find_paths(cfg[name], sections)]
    raise InputError(
        f"Cannot override {key}: '{name}' is a variable that the config has already "
        'evaluated, so changing it has no effect. '
        f'Set {" and ".join(copies) or "the keys that take its value"} instead.'
    )


def _find_paths(value: object, node: object, path: str = '') -> list[str]:
    """Return the dotted keys below `node` that equal `value`."""
    if path and node == value:
        return [path[1:]]
    if not isinstance(node, Mapping | list):
        return []
    items = node.items() if isinstance(node, Mapping) else enumerate(node)
    return [p for key, item in items for p in _find_paths(value, item, f'{path}.{key}')]


def _list_valid_keys(
    path: Sequence[str], section: Section, parent: Section
) -> set[str] | None:
    """Return the keys that `section` accepts, or None if they are unknown."""
    name = path[-1]
    if 'type' not in section:
        receiver = get_forwarded_arguments(_find_component(parent)).get(name)
        if receiver:
            return set(list_parameters(receiver))
        return _UNTYPED_SECTION_KEYS.get(name)
    if name in ('norm_cfg', 'init_cfg') or 'timm' in str(section['type']).lower():
        return None
    if component := _find_component(section):
        return {*list_parameters(component), *_BUILDER_KEYS.get(path[0], ())}
    return None


def _find_component(section: Section) -> Component | None:
    """Return the class that `section` builds, from any of MMSeg's registries."""
    name = section.get('type')
    if not isinstance(name, str):
        return name
    components = (
        registry.module_dict.get(name) or registry.root.module_dict.get(name)
        for registry in vars(mmseg_registry).values()
        if isinstance(registry, Registry)
    )
    return next(filter(None, components), None)


def _validate_value_type(key: str, old_value: object, new_value: object) -> None:
    """Reject a string in place of a boolean, a number or a section."""
    if not isinstance(new_value, str):
        return
    if isinstance(old_value, bool):
        expected = 'True or False'
    elif isinstance(old_value, int | float):
        expected = 'a number'
    elif isinstance(old_value, Mapping):
        expected = 'a section, whose keys are set individually'
    else:
        return
    raise InputError(f"{key} must be {expected}, got the string '{new_value}'.")
