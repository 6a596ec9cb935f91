"""Choose the `BatchSource` of a run."""

import dataclasses
import logging

import torch

from ...datasets.loading.batch_source import BatchSource
from ...datasets.loading.device_source import DeviceBatchSource
from ...datasets.loading.split_pipeline import UnsupportedDatasetError
from ...datasets.loading.worker_source import WorkerBatchSource
from ...datasets.transforms.batched_crop import are_crops_equal
from ...runtime.exceptions import summarize_exception
from ...structures.batch import SegBatch


def load_first_batch(source: WorkerBatchSource, iteration: int) -> SegBatch:
    """Return the batch of `iteration`, without starting workers."""
    return next(dataclasses.replace(source, loader_options={}).iter_batches(iteration))


def compute_dataset_budget(device: torch.device) -> int:
    """Return the bytes that a dataset may take, once a step has run on `device`."""
    # A CUDA graph needs as much again as the step has reserved.
    free_bytes = torch.cuda.mem_get_info(device)[0] - torch.cuda.memory_reserved(device)
    return max(free_bytes * 2 // 3, 0)


def select_batch_source(
    source: WorkerBatchSource,
    device: torch.device,
    max_bytes: int,
    logger: logging.Logger,
) -> BatchSource:
    """Return a source on `device` if it reproduces a batch of `source`, or `source`."""
    try:
        device_source = DeviceBatchSource(
            source.dataset, source.plan, source.padding, {}, device, max_bytes
        )
        actual, expected = (
            (batch['inputs'], batch['maps']['gt_sem_seg'])
            for batch in (
                next(device_source.iter_batches(0)),
                load_first_batch(source, 0),
            )
        )
        if not are_crops_equal(actual, expected):
            raise UnsupportedDatasetError("its crops differ from the pipeline's")
    except (UnsupportedDatasetError, RuntimeError) as error:
        logger.info(
            f'The training set streams from workers: {summarize_exception(error)}'
        )
        return source
    logger.info(
        f'The training set stays on the GPU: {device_source.byte_count >> 20} MiB'
    )
    device_source.loader_options = source.loader_options
    return device_source
