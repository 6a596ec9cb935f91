"""Check the number of classes before a run."""

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ...compat.runner_state import get_built_datasets
from ...models.class_count import validate_class_count
from ...models.introspection import unwrap_model


@HOOKS.register_module()
class ClassCountHook(Hook):
    """Reject a run whose heads, losses and datasets differ in their class count."""

    def before_run(self, runner: Runner) -> None:
        for dataset in get_built_datasets(runner):
            if classes := getattr(dataset, 'metainfo', {}).get('classes'):
                validate_class_count(unwrap_model(runner.model), classes)
