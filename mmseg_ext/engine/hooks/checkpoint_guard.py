"""Add metadata to saved checkpoints, and validate loaded ones."""

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.datasets import BaseSegDataset
from mmseg.registry import HOOKS

from ...checkpoints.fine_tuning import prepare_fine_tuning
from ...checkpoints.format import (
    Checkpoint,
    add_checkpoint_metadata,
    get_plugin_metadata,
    sanitize_checkpoint,
)
from ...checkpoints.validation import validate_geometry, validate_state_dict
from ...compat.runner_state import (
    get_initial_checkpoint,
    is_resuming,
    is_testing,
    is_training,
)
from ...datasets.traversal import iter_leaf_datasets
from ...datasets.validation.fingerprint import (
    FINGERPRINT_KEY,
    DatasetFingerprint,
    compute_dataset_fingerprint,
)
from ...datasets.validation.validator import get_cached_report
from ...errors import InputError
from ...models.introspection import unwrap_model
from ..resume_validation import hash_training_images, validate_resume


@HOOKS.register_module()
class CheckpointGuardHook(Hook):
    """Save checkpoints in this package's format, and reject incompatible ones.

    This is a hook because MMSeg's test.py ignores `runner_type`.

    Args:
        check_geometry: Also compare strides, dilations and gate sites.
    """

    # After other hooks, such as EMAHook, have modified the checkpoint.
    priority = 'LOWEST'

    def __init__(self, check_geometry: bool = True) -> None:
        self.check_geometry = check_geometry
        self._image_hash: str | None = None
        self._fingerprint: DatasetFingerprint | None = None

    def before_train(self, runner: Runner) -> None:
        # This is a collective operation, and only rank 0 saves checkpoints.
        self._fingerprint = compute_dataset_fingerprint(runner.train_dataloader.dataset)

    def before_save_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        add_checkpoint_metadata(checkpoint, runner.cfg, runner.model)
        metadata = get_plugin_metadata(checkpoint)
        if self._fingerprint:
            metadata[FINGERPRINT_KEY] = self._fingerprint
        if is_training(runner):
            self._image_hash = self._image_hash or hash_training_images(runner)
            metadata['train_images'] = self._image_hash
            metadata['long_side'] = find_max_long_side(runner.train_dataloader.dataset)

    def after_load_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        load_from, _ = get_initial_checkpoint(runner)
        source = getattr(runner, 'checkpoint_source', None) or load_from
        sanitize_checkpoint(checkpoint, source)
        if is_testing(runner):
            self._validate_model(runner, checkpoint, source)
            _validate_classes(runner.test_dataloader.dataset, checkpoint, source)
        elif is_resuming(runner):
            self._validate_model(runner, checkpoint, source)
            _validate_classes(runner.train_dataloader.dataset, checkpoint, source)
            validate_resume(runner, checkpoint, source)
        else:
            has_new_classes = is_training(runner) and bool(
                _find_class_mismatch(runner.train_dataloader.dataset, checkpoint)
            )
            prepare_fine_tuning(
                unwrap_model(runner.model),
                checkpoint,
                source,
                runner.logger,
                reset_classifier=has_new_classes,
            )

    def _validate_model(
        self, runner: Runner, checkpoint: Checkpoint, source: object
    ) -> None:
        validate_state_dict(runner.model, checkpoint, source)
        if self.check_geometry:
            validate_geometry(runner.model, checkpoint, source)


def find_max_long_side(dataset: BaseSegDataset) -> int | None:
    """Return the longest image edge in `dataset`, or None if it is not validated."""
    reports = map(get_cached_report, iter_leaf_datasets(dataset))
    return max((report.long_side for report in reports if report), default=None)


def _find_class_mismatch(
    dataset: BaseSegDataset, checkpoint: Checkpoint
) -> tuple[list[str], list[str]] | None:
    """Return the classes of `checkpoint` and `dataset`, if both have different ones."""
    stored = checkpoint.get('meta', {}).get('dataset_meta', {}).get('classes')
    expected = getattr(dataset, 'metainfo', {}).get('classes')
    if stored and expected and list(stored) != list(expected):
        return list(stored), list(expected)
    return None


def _validate_classes(
    dataset: BaseSegDataset, checkpoint: Checkpoint, source: object
) -> None:
    if mismatch := _find_class_mismatch(dataset, checkpoint):
        stored, expected = mismatch
        raise InputError(
            f'{source} was trained on the classes {stored}, but the dataset has '
            f'{expected}. Use the config that it was trained with, or start a new '
            'training run.'
        )
