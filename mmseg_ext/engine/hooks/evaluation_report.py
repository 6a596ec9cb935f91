"""Write the result of each evaluation to the run's log directory."""

from pathlib import Path

from mmengine.dist import is_main_process
from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...evaluation import AccumulatingMetric, EvaluationResult
from ...evaluation.report import write_report


class EvaluationReportHook(Hook):
    """Write the report of every `AccumulatingMetric` to `runner.log_dir`."""

    def after_val(self, runner: Runner) -> None:
        _write_reports(runner, runner.val_evaluator)

    def after_test(self, runner: Runner) -> None:
        _write_reports(runner, runner.test_evaluator)


def list_results(evaluator: Evaluator) -> list[EvaluationResult]:
    """Return the latest result of each `AccumulatingMetric` in `evaluator`."""
    return [
        metric.last_result
        for metric in getattr(evaluator, 'metrics', ())
        if isinstance(metric, AccumulatingMetric) and metric.last_result
    ]


def _write_reports(runner: Runner, evaluator: Evaluator) -> None:
    if is_main_process():
        for result in list_results(evaluator):
            write_report(result, Path(runner.log_dir))
