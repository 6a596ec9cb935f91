"""Store the scale policy in checkpoints, and apply it in validation and testing."""

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.datasets import BaseSegDataset
from mmseg.registry import HOOKS

from ...checkpoints.format import Checkpoint, get_plugin_metadata, read_scale_policy
from ...compat.runner_state import get_built_datasets, is_training
from ...config.inference import has_street_frames, infer_scale_mode
from ...datasets.transforms.scale import insert_test_scale
from ...datasets.traversal import iter_leaf_datasets
from ...datasets.validation.file_statistics import read_image_statistics
from ...structures.scale import ScalePolicy
from .checkpoint_guard import find_max_long_side

_MAX_SIZE_SAMPLES = 64


@HOOKS.register_module()
class InputScaleHook(Hook):
    """Apply the training set's scale policy to datasets without `input_scale`."""

    def __init__(self) -> None:
        self._policy: ScalePolicy | None = None

    def before_train(self, runner: Runner) -> None:
        self._policy = _derive_policy(runner)
        if runner.val_loop is not None:
            _apply_policy(runner.val_dataloader.dataset, self._policy)

    def before_save_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        if self._policy:
            meta = checkpoint['meta'].setdefault('mmseg_ext', {})
            meta['input_scale'] = self._policy.to_config()

    def after_load_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        if is_training(runner):
            return
        # An inferred mode must not change the metrics that an existing run reported.
        meta = get_plugin_metadata(checkpoint)
        if 'input_scale' in meta or has_street_frames(meta.get('config', {})):
            for dataset in get_built_datasets(runner):
                _apply_policy(dataset, read_scale_policy(checkpoint))


def _apply_policy(dataset: BaseSegDataset, policy: ScalePolicy | None) -> None:
    for leaf in iter_leaf_datasets(dataset):
        if getattr(leaf, 'input_scale', None) is None:
            insert_test_scale(leaf.pipeline.transforms, policy)


def _derive_policy(runner: Runner) -> ScalePolicy | None:
    datasets = list(iter_leaf_datasets(runner.train_dataloader.dataset))
    for dataset in datasets:
        policy: ScalePolicy | None = getattr(dataset, 'input_scale', None)
        if policy:
            return policy
    if not runner.cfg.get('model'):
        return None
    if infer_scale_mode(runner.cfg) == 'tile':
        return ScalePolicy('tile')
    if has_street_frames(runner.cfg):
        short_sides = [
            min(read_image_statistics(dataset.get_data_info(index)['img_path'])[:2])
            for dataset in datasets
            for index in range(0, len(dataset), len(dataset) // _MAX_SIZE_SAMPLES + 1)
        ]
        return ScalePolicy('resize', (min(short_sides), max(short_sides)))
    # The config does not resize its validation images, so their sizes also count.
    long_side = max(
        find_max_long_side(dataset) or 0 for dataset in get_built_datasets(runner)
    )
    return ScalePolicy('resize', long_side=long_side) if long_side else None
