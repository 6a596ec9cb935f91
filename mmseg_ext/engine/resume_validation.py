"""Check that resuming a checkpoint continues the same training run."""

from collections.abc import Mapping
from typing import Any

from mmengine.runner import Runner

from ..checkpoints.format import (
    Checkpoint,
    convert_to_builtin_types,
    get_plugin_metadata,
)
from ..config.traversal import iter_dataset_configs
from ..datasets.traversal import iter_leaf_datasets
from ..datasets.validation.fingerprint import (
    FINGERPRINT_KEY,
    compute_dataset_fingerprint,
    describe_fingerprint_changes,
    hash_image_names,
)
from ..errors import InputError, format_truncated_list

_LABEL_KEYS = ('class_ids', 'image_max_value', 'reduce_zero_label')
_FINE_TUNING_REMEDY = 'fine-tune these weights with load_from instead of resuming.'


def validate_resume(runner: Runner, checkpoint: Checkpoint, source: object) -> None:
    """Raise `InputError` if the data, optimizer or schedule of `runner` changed."""
    if 'optimizer' not in checkpoint:
        raise InputError(
            f'Cannot resume {source}: it has no optimizer state. Resume from an '
            f'iter_N.pth, or {_FINE_TUNING_REMEDY}'
        )
    if changes := _describe_data_changes(runner, checkpoint):
        raise InputError(
            f'Cannot resume {source}: {"; ".join(changes)}. Restore the training data, '
            f'or {_FINE_TUNING_REMEDY}'
        )
    iteration = checkpoint['meta'].get('iter', 0)
    if iteration > runner.max_iters:
        raise InputError(
            f'Cannot resume {source}: it is at iteration {iteration}, but '
            f'train_cfg.max_iters is {runner.max_iters}. Increase train_cfg.max_iters, '
            f'or {_FINE_TUNING_REMEDY}'
        )
    _validate_optimizer(runner, checkpoint, source)
    _validate_schedulers(runner, checkpoint, source)


def hash_training_images(runner: Runner) -> str:
    """Hash the ordered image names, which do not change if the data is moved."""
    paths = [
        leaf.get_data_info(index).get('img_path', '')
        for leaf in iter_leaf_datasets(runner.train_dataloader.dataset)
        for index in range(len(leaf))
    ]
    return hash_image_names(paths)


def _validate_optimizer(runner: Runner, checkpoint: Checkpoint, source: object) -> None:
    """Reject new optimizer settings, which MMEngine would silently overwrite."""
    stored, current = (
        (config.get('optim_wrapper') or {}).get('optimizer')
        for config in (
            get_plugin_metadata(checkpoint).get('config', {}),
            runner.cfg.to_dict(),
        )
    )
    if stored and stored != convert_to_builtin_types(current):
        raise InputError(
            f'Cannot resume {source}: its optimizer is {stored}, but '
            f'optim_wrapper.optimizer is {current}. Restore the setting, or '
            f'{_FINE_TUNING_REMEDY}'
        )


def _validate_schedulers(
    runner: Runner, checkpoint: Checkpoint, source: object
) -> None:
    """Reject a new `end`. MMEngine would restore the old one, and train beyond it."""
    if not isinstance(runner.param_schedulers, list):
        return
    states = checkpoint.get('param_schedulers', ())
    for scheduler, state in zip(runner.param_schedulers, states, strict=False):
        if state.get('end', scheduler.end) != scheduler.end:
            raise InputError(
                f'Cannot resume {source}: its schedule ends at {state["end"]}, but the '
                f"config's ends at {scheduler.end}. Restore train_cfg.max_iters and "
                'param_scheduler.'
            )


def _describe_data_changes(runner: Runner, checkpoint: Checkpoint) -> list[str]:
    """Return one clause per difference between the stored and current training set."""
    metadata = get_plugin_metadata(checkpoint)
    if FINGERPRINT_KEY in metadata:
        current = compute_dataset_fingerprint(runner.train_dataloader.dataset)
        changes = describe_fingerprint_changes(metadata[FINGERPRINT_KEY], current)
    else:
        changes = _describe_config_changes(
            metadata.get('config', {}), runner.cfg.to_dict()
        )
    # The sampler draws indices, so the order of the names also matters.
    stored_hash = metadata.get('train_images')
    if not changes and stored_hash and stored_hash != hash_training_images(runner):
        changes.append('the list of training images changed')
    return changes


def _describe_config_changes(
    stored_config: Mapping[str, Any], current_config: Mapping[str, Any]
) -> list[str]:
    """Compare the label settings, for a checkpoint that has no fingerprint."""
    changes = []
    for key in _LABEL_KEYS:
        stored = _list_dataset_values(stored_config, key)
        current = _list_dataset_values(current_config, key)
        if stored and current and stored != current:
            changes.append(
                f'{key} changed from {format_truncated_list(stored)} to '
                f'{format_truncated_list(current)}'
            )
    return changes


def _list_dataset_values(config: Mapping[str, Any], key: str) -> list[object]:
    datasets = iter_dataset_configs(config.get('train_dataloader') or {})
    return [convert_to_builtin_types(dataset.get(key)) or None for dataset in datasets]
