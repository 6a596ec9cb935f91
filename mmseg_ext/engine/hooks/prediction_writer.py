"""Write test predictions as masks and overlays."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import barrier, is_main_process
from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.datasets import BaseSegDataset, CityscapesDataset
from mmseg.evaluation import IoUMetric
from mmseg.registry import HOOKS
from mmseg.structures import SegDataSample
from numpy.typing import NDArray

from ...datasets import CheckedSegDataset, FolderDataset
from ...datasets.cityscapes import LABEL_IDS
from ...errors import InputError
from ...evaluation import AccumulatingMetric, ExactIoUMetric
from ...io.image_writing import save_overlay, save_png
from ...io.images import convert_to_uint8, decode_image
from ...io.mask_decoding import read_mask_palette
from ...io.outputs import assign_output_names, require_replaceable, stage_output
from ...io.pages import split_page
from ...structures.metadata import get_class_metadata
from ...visualization.overlay import paint_overlay


@HOOKS.register_module()
class PredictionWriterHook(Hook):
    """Write a mask, an overlay or both for every test image.

    Masks use the label values of the dataset's mask files. For Cityscapes, those are
    `labelIds`, and `submission.zip` contains the masks for its evaluation server.

    Args:
        mask_dir: The output directory for PNG masks.
        overlay_dir: The output directory for JPEG overlays.
    """

    def __init__(
        self, mask_dir: str | None = None, overlay_dir: str | None = None
    ) -> None:
        self.mask_dir = mask_dir
        self.overlay_dir = overlay_dir

    def before_test(self, runner: Runner) -> None:
        dataset = runner.test_dataloader.dataset
        samples = list_samples(dataset)
        self._mask_paths = plan_outputs(samples, self.mask_dir, '.png')
        self._overlay_paths = plan_outputs(samples, self.overlay_dir, '.jpg')
        self._submission_path = None
        if self.mask_dir and isinstance(dataset, CityscapesDataset):
            self._submission_path = Path(self.mask_dir, 'submission.zip').expanduser()
            self._image_directory = dataset.data_prefix.get('img_path')
            require_replaceable(self._submission_path, self._image_directory)
        meta = dataset.metainfo
        self._class_metadata = get_class_metadata(meta, len(meta['classes']))
        self._max_value = meta.get('image_max_value')
        self._label_values = _get_label_values(dataset)
        self._file_palette = _read_file_palette(dataset, samples[0].get('seg_map_path'))
        has_masks = any(sample.get('seg_map_path') for sample in samples)
        _allow_unlabeled_split(runner.test_evaluator, has_masks=has_masks)

    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object,
        outputs: Sequence[SegDataSample],
    ) -> None:
        for sample in outputs:
            source = sample.img_path
            mask = sample.pred_sem_seg.data[0].byte().cpu().numpy()
            if self.mask_dir:
                path = self._mask_paths[source]
                save_png(self._label_values[mask], path, source, self._file_palette)
            if self.overlay_dir:
                image = convert_to_uint8(decode_image(source), self._max_value, source)
                overlay = paint_overlay(
                    image[..., ::-1], mask, self._class_metadata, 'present'
                )
                save_overlay(overlay, self._overlay_paths[source], source)

    def after_test(self, runner: Runner) -> None:
        barrier()
        for paths, description in (
            (self._mask_paths, f'masks to {self.mask_dir}'),
            (self._overlay_paths, f'overlays to {self.overlay_dir}'),
        ):
            if paths:
                runner.logger.info(f'Wrote {len(paths)} {description}')
        if (submission := self._submission_path) and is_main_process():
            with (
                stage_output(submission, self._image_directory) as temporary_path,
                zipfile.ZipFile(temporary_path, 'w') as archive,
            ):
                for path in self._mask_paths.values():
                    archive.write(path, path.relative_to(submission.parent))
            runner.logger.info(f'Wrote {submission} for the Cityscapes server')


def list_samples(dataset: BaseSegDataset) -> list[dict[str, Any]]:
    """Return the data info of every sample in `dataset`."""
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def plan_outputs(
    samples: Sequence[dict[str, Any]], output_directory: str | None, suffix: str
) -> dict[str, Path]:
    """Map each sample's image to its output path, and check that it may be written."""
    if not output_directory:
        return {}
    names = assign_output_names([sample['img_path'] for sample in samples])
    paths = {
        source: Path(output_directory, name + suffix).expanduser()
        for source, name in names.items()
    }
    data_directories = {
        Path(split_page(sample[key])[0]).parent
        for sample in samples
        for key in ('img_path', 'seg_map_path')
        if sample.get(key)
    }
    data_directories = {directory.resolve() for directory in data_directories}
    for directory in {
        Path(output_directory),
        *(path.parent for path in paths.values()),
    }:
        if directory.resolve() in data_directories:
            raise InputError(
                f'{directory} contains the dataset, which predictions could overwrite. '
                'Choose another output directory.'
            )
    for source, path in paths.items():
        require_replaceable(path, source)
    return paths


def _allow_unlabeled_split(evaluator: Evaluator, *, has_masks: bool) -> None:
    """Make the metrics skip a split without labels, on which MMSeg's would fail."""
    metrics = []
    for metric in evaluator.metrics:
        if type(metric) is IoUMetric:
            keys = ('ignore_index', 'nan_to_num', 'beta', 'format_only', 'prefix')
            options = {key: getattr(metric, key) for key in (*keys, 'output_dir')}
            metric = ExactIoUMetric(iou_metrics=metric.metrics, **options)
            metric.dataset_meta = evaluator.dataset_meta
        if isinstance(metric, AccumulatingMetric):
            metric.require_labels = False
        elif not (has_masks or getattr(metric, 'format_only', False)):
            continue
        metrics.append(metric)
    evaluator.metrics = metrics


def _read_file_palette(
    dataset: BaseSegDataset, mask_path: str | None
) -> list[int] | None:
    """Return the palette of a `FolderDataset` mask, which makes labels visible."""
    if not (
        isinstance(dataset, FolderDataset) and dataset.has_mask_files and mask_path
    ):
        return None
    return read_mask_palette(mask_path)


def _get_label_values(dataset: BaseSegDataset) -> NDArray[np.uint8]:
    """Return the value of each class in the mask files of `dataset`, as (C,)."""
    classes = dataset.metainfo['classes']
    if isinstance(dataset, CityscapesDataset):
        return np.array([LABEL_IDS[name] for name in classes], np.uint8)
    if isinstance(dataset, CheckedSegDataset):
        return dataset.label_mapping.get_file_labels(len(classes))
    values = np.arange(len(classes), dtype=np.uint8)
    for original, class_id in (dataset.metainfo.get('label_map') or {}).items():
        if class_id < len(classes):
            values[class_id] = original
    if dataset.metainfo.get('reduce_zero_label'):
        values += 1
    return values
