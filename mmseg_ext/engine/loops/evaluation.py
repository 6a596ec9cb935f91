"""Validation and testing from the cache, in batches of images of one size."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from mmengine.device import get_device
from mmengine.dist import broadcast
from mmengine.runner import Runner, TestLoop, ValLoop, autocast
from mmseg.registry import LOOPS
from torch import Tensor

from ...datasets.loading.cache_builder import build_cache
from ...datasets.loading.resident_loader import ResidentLoader
from ...datasets.transforms.scale import adapt_test_transforms, move_scale_before_masks
from ...datasets.traversal import iter_leaf_datasets
from ..hooks.defaults import register_evaluation_hooks
from .bounded_step import BoundedStep
from .source_selection import compute_dataset_budget

type _Batch = dict[str, Any]

_MAX_GPU_BATCH_SIZE = 8
_MAX_LOADED_PIXELS = 1 << 24
_MAX_BATCH_PIXELS = 2048 * 1024


def _enlarge_gpu_batches(loader: Any) -> None:
    """Batch small images on a GPU, which a batch of one leaves idle."""
    if get_device() != 'cuda' or loader.batch_size != 1 or not len(loader.dataset):
        return
    indices = {0, len(loader.dataset) // 2, len(loader.dataset) - 1}
    samples = [loader.dataset[index]['data_samples'] for index in indices]
    pixel_count = max(
        math.prod((s[0] if isinstance(s, list) else s).ori_shape[:2]) for s in samples
    )
    batch_size = min(max(_MAX_LOADED_PIXELS // pixel_count, 1), _MAX_GPU_BATCH_SIZE)
    loader.batch_sampler.batch_size = batch_size


def _split_by_size(batch: _Batch) -> Iterator[_Batch]:
    """Yield consecutive samples of one size, up to `_MAX_BATCH_PIXELS` at a time."""
    # Under test-time augmentation, each key holds one list of samples per view.
    has_views = not isinstance(batch['inputs'][0], Tensor)
    images = batch['inputs'][0] if has_views else batch['inputs']
    for shape, run in itertools.groupby(range(len(images)), lambda i: images[i].shape):
        indices = list(run)
        step = 1 if has_views else max(_MAX_BATCH_PIXELS // shape[1:].numel(), 1)
        for start in indices[::step]:
            chunk = slice(start, min(start + step, indices[-1] + 1))
            yield {
                key: [view[chunk] for view in items] if has_views else items[chunk]
                for key, items in batch.items()
            }


def _prepare_loop(loop: ValLoop | TestLoop) -> None:
    for dataset in iter_leaf_datasets(loop.dataloader.dataset):
        transforms = getattr(dataset.pipeline, 'transforms', [])
        move_scale_before_masks(transforms, getattr(dataset, 'input_scale', None))
        adapt_test_transforms(transforms)
    build_cache(loop.dataloader.dataset)
    # MMSeg's test.py ignores runner_type, and so SegRunner's hooks.
    register_evaluation_hooks(loop.runner)


def _run_iteration(
    loop: 'FastValLoop | FastTestLoop',
    run_default_iteration: Callable[[int, _Batch], None],
    mode: str,
    index: int,
    batch: _Batch,
) -> None:
    """Run `batch` in chunks, with `loop.bounded_step` for those that require it."""
    for chunk in _split_by_size(batch):
        if not loop.bounded_step.is_required(chunk):
            run_default_iteration(index, chunk)
            continue
        arguments = dict(batch_idx=index, data_batch=chunk)
        loop.runner.call_hook(f'before_{mode}_iter', **arguments)
        with autocast(enabled=loop.fp16):
            outputs = loop.bounded_step.predict_batch(chunk)
        loop.evaluator.process(data_samples=outputs, data_batch=chunk)
        loop.runner.call_hook(f'after_{mode}_iter', outputs=outputs, **arguments)


@LOOPS.register_module()
class FastValLoop(ValLoop):
    """`ValLoop` with cached files, bounded memory, and batches that stay on a GPU."""

    dataloader: Any

    def __init__(self, runner: Runner, dataloader: Any, **kwargs: Any) -> None:
        super().__init__(runner, dataloader, **kwargs)
        _prepare_loop(self)

    def run(self) -> dict[str, float]:
        # Without SyncBN statistics differ between ranks, and rank 0's are saved.
        for buffer in self.runner.model.buffers():
            broadcast(buffer)
        if get_device() == 'cuda' and not isinstance(self.dataloader, ResidentLoader):
            _enlarge_gpu_batches(self.dataloader)
            device = next(self.runner.model.parameters()).device
            self.dataloader = ResidentLoader(
                self.dataloader, device, compute_dataset_budget(device) // 2
            )
        self.bounded_step = BoundedStep(self.runner.model)
        metrics: dict[str, float] = super().run()
        return metrics

    def run_iter(self, idx: int, data_batch: _Batch) -> None:
        _run_iteration(self, super().run_iter, 'val', idx, data_batch)


@LOOPS.register_module()
class FastTestLoop(TestLoop):
    """`TestLoop` with cached files and bounded memory."""

    def __init__(self, runner: Runner, dataloader: Any, **kwargs: Any) -> None:
        super().__init__(runner, dataloader, **kwargs)
        _prepare_loop(self)

    def run(self) -> dict[str, float]:
        _enlarge_gpu_batches(self.dataloader)
        self.bounded_step = BoundedStep(self.runner.model)
        metrics: dict[str, float] = super().run()
        return metrics

    def run_iter(self, idx: int, data_batch: _Batch) -> None:
        _run_iteration(self, super().run_iter, 'test', idx, data_batch)
