"""Register the hooks that a run has even if its config does not list them."""

from collections.abc import Iterable

from mmengine.hooks import Hook
from mmengine.runner import Runner

from .checkpoint_guard import CheckpointGuardHook
from .class_count import ClassCountHook
from .data_check import DataCheckHook
from .divergence import DivergenceHook
from .evaluation_report import EvaluationReportHook
from .input_scale import InputScaleHook
from .metric_output import MetricOutputHook
from .preemption import PreemptionHook
from .row_check import RowCheckHook

_EVALUATION_HOOKS = (InputScaleHook, MetricOutputHook, EvaluationReportHook)
# Hooks of equal priority run in this order.
_RUNNER_HOOKS = (
    CheckpointGuardHook,
    ClassCountHook,
    DataCheckHook,
    DivergenceHook,
    *_EVALUATION_HOOKS,
    PreemptionHook,
    RowCheckHook,
)


def register_runner_hooks(runner: Runner) -> None:
    """Add each default hook of `SegRunner` that `runner` lacks."""
    _register_missing_hooks(runner, _RUNNER_HOOKS)


def register_evaluation_hooks(runner: Runner) -> None:
    """Add each evaluation hook that `runner` lacks.

    The evaluation loops call this, because MMSeg's test.py ignores `runner_type`.
    """
    _register_missing_hooks(runner, _EVALUATION_HOOKS)


def _register_missing_hooks(runner: Runner, hook_types: Iterable[type[Hook]]) -> None:
    for hook_type in hook_types:
        if not any(isinstance(hook, hook_type) for hook in runner.hooks):
            runner.register_hook(hook_type())
