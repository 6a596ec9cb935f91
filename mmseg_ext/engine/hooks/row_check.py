"""Check that a pipeline preserves the row positions that height gates require."""

from mmcv.transforms import BaseTransform, RandomFlip
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ...compat.runner_state import get_built_datasets
from ...datasets.traversal import iter_transforms
from ...errors import InputError
from ...models.introspection import unwrap_model
from ...models.segmentors.row_spans import PIPELINE_ADVICE, RowAwareSegmentor

# Upstream transforms that move rows without recording a `row_span`.
_ROW_MOVING_TRANSFORMS = {
    'CenterCrop',
    'Pad',
    'RandomCrop',
    'RandomMosaic',
    'RandomRotFlip',
    'RandomRotate',
}


@HOOKS.register_module()
class RowCheckHook(Hook):
    """Reject a pipeline that discards the row positions of a `RowAwareSegmentor`."""

    def before_run(self, runner: Runner) -> None:
        if not isinstance(unwrap_model(runner.model), RowAwareSegmentor):
            return
        for dataset in get_built_datasets(runner):
            for transform in iter_transforms(dataset):
                if _is_row_moving(transform):
                    name = type(transform).__name__
                    raise InputError(f"The pipeline has '{name}'. {PIPELINE_ADVICE}")


def _is_row_moving(transform: BaseTransform) -> bool:
    if getattr(transform, 'any_way_up', False):
        return True
    if isinstance(transform, RandomFlip):
        return transform.direction not in ('horizontal', ['horizontal'])
    return any(
        cls.__name__ in _ROW_MOVING_TRANSFORMS for cls in type(transform).__mro__
    )
