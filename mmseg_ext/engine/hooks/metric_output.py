"""Apply the output policy to the `output_dir` of MMSeg's metrics."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.evaluation import CityscapesMetric, IoUMetric
from mmseg.structures import SegDataSample

from ...errors import InputError
from ...evaluation import ExactIoUMetric
from ...io.image_writing import save_png
from ...io.outputs import require_replaceable
from ...io.provenance import Provenance, add_record, read_provenance
from .prediction_writer import list_samples, plan_outputs


class MetricOutputHook(Hook):
    """Write the masks of `IoUMetric(output_dir=...)`, which would overwrite any file.

    `CityscapesMetric` reads its masks back, so its directory is only validated.
    """

    # Before `PredictionWriterHook`, whose masks take precedence in the same directory.
    priority = 'ABOVE_NORMAL'

    def __init__(self) -> None:
        #: By split, one mapping from image path to mask path per metric.
        self._mask_paths: dict[str, list[dict[str, Path]]] = {}
        self._cityscapes_paths: dict[str, dict[str, Path]] = {}

    def before_train(self, runner: Runner) -> None:
        if runner.val_loop is not None:
            self.before_val(runner)

    def before_val(self, runner: Runner) -> None:
        self._plan_split(runner, 'val')

    def before_test(self, runner: Runner) -> None:
        self._plan_split(runner, 'test')

    def after_val_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object = None,
        outputs: Sequence[SegDataSample] = (),
    ) -> None:
        self._write_masks(outputs, 'val')

    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object = None,
        outputs: Sequence[SegDataSample] = (),
    ) -> None:
        self._write_masks(outputs, 'test')

    def after_val_epoch(self, runner: Runner, metrics: object = None) -> None:
        self._record_cityscapes_provenance('val')

    def after_test_epoch(self, runner: Runner, metrics: object = None) -> None:
        self._record_cityscapes_provenance('test')

    def _plan_split(self, runner: Runner, split: str) -> None:
        if split in self._mask_paths:
            return
        loop = getattr(runner, f'{split}_loop')
        metrics = getattr(loop.evaluator, 'metrics', [])
        mask_paths = []
        for metric in list(metrics):
            if not getattr(metric, 'output_dir', None):
                continue
            samples = list_samples(loop.dataloader.dataset)
            if isinstance(metric, CityscapesMetric):
                _require_deletable(metric)
                self._cityscapes_paths[split] = plan_outputs(
                    samples, metric.output_dir, '.png'
                )
            elif type(metric).process in (IoUMetric.process, ExactIoUMetric.process):
                mask_paths.append(plan_outputs(samples, metric.output_dir, '.png'))
                runner.logger.info(f'Writing {split} masks to {metric.output_dir}')
                metric.output_dir = None
                if metric.format_only:
                    metrics.remove(metric)
        self._mask_paths[split] = mask_paths

    def _write_masks(self, samples: Sequence[SegDataSample], split: str) -> None:
        for mask_paths in self._mask_paths.get(split, ()):
            for sample in samples:
                mask = sample.pred_sem_seg.data[0].byte().cpu().numpy()
                offset = 1 if sample.get('reduce_zero_label') else 0
                save_png(mask + offset, mask_paths[sample.img_path], sample.img_path)

    def _record_cityscapes_provenance(self, split: str) -> None:
        for source, path in self._cityscapes_paths.get(split, {}).items():
            if is_main_process() and read_provenance(path) is Provenance.FOREIGN:
                add_record(path, path.suffix, source)


def _require_deletable(metric: CityscapesMetric) -> None:
    """Reject an `output_dir` with foreign files, if `metric` would delete it."""
    if metric.keep_results:
        return
    # The metric's finalizer deletes the directory, even after an exception.
    metric.keep_results = True
    for path in Path(metric.output_dir).rglob('*'):
        try:
            require_replaceable(path)
        except InputError as error:
            raise InputError(
                f'CityscapesMetric deletes its output_dir, which contains {path}. Set '
                'output_dir to an empty directory.'
            ) from error
    metric.keep_results = False
