"""Train by epochs with a config that was written for iterations."""

import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.runner import EpochBasedTrainLoop, Runner
from mmseg.registry import DATA_SAMPLERS
from torch import nn
from torch.utils.data import Sampler

from ..compat.training_state import iter_rank_indices
from ..config.traversal import get_type_name
from ..errors import InputError

_ITERATION_LOOPS = ('FastTrainLoop', 'IterBasedTrainLoop')


class EpochSampler(Sampler[int]):
    """Split the indices of an `InfiniteSampler` into epochs of the dataset's size."""

    def __init__(self, sampler: dict[str, Any], **default_args: Any) -> None:
        self.sampler = DATA_SAMPLERS.build(sampler, default_args=default_args)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(int(self.sampler.size) / int(self.sampler.world_size))

    def __iter__(self) -> Iterator[int]:
        start = self.epoch * len(self)
        indices = iter_rank_indices(self.sampler)
        return itertools.islice(indices, start, start + len(self))


class ResumableEpochLoop(EpochBasedTrainLoop):
    """An epoch loop that accepts an infinite sampler, and resumes mid-epoch."""

    def __init__(self, runner: Runner, dataloader: object, **kwargs: Any) -> None:
        if isinstance(dataloader, dict) and _is_infinite(dataloader.get('sampler')):
            sampler = dict(type=EpochSampler, sampler=dataloader['sampler'])
            dataloader = dict(dataloader, sampler=sampler)
        super().__init__(runner, dataloader, **kwargs)
        self._first_batch_index = 0

    def run(self) -> nn.Module:
        # The checkpoint of a resumed run may be from within the current epoch.
        completed_count = self.iter - self.epoch * len(self.dataloader)
        if 0 <= completed_count <= len(self.dataloader):
            self._first_batch_index = completed_count
        model: nn.Module = super().run()
        return model

    def run_epoch(self) -> None:
        super().run_epoch()
        self._first_batch_index = 0

    def run_iter(self, idx: int, data_batch: object) -> None:
        if idx >= self._first_batch_index:
            super().run_iter(idx, data_batch)


def _is_infinite(sampler: object) -> bool:
    if not isinstance(sampler, dict):
        return False
    sampler_type = sampler['type']
    if isinstance(sampler_type, str):
        sampler_type = DATA_SAMPLERS.get(sampler_type)
    return inspect.isclass(sampler_type) and issubclass(sampler_type, InfiniteSampler)


def resolve_epoch_loop(train_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return `train_cfg` for `ResumableEpochLoop` if it specifies epochs.

    A config that inherits an iteration loop keeps that loop's keys, such as
    `max_iters`. They are dropped.
    """
    loop_name = get_type_name(train_cfg)
    if loop_name != 'EpochBasedTrainLoop' and not (
        train_cfg.get('by_epoch') and loop_name in ('', *_ITERATION_LOOPS)
    ):
        return train_cfg
    if train_cfg.get('max_epochs') is None:
        raise InputError(
            'train_cfg.max_epochs is required for training by epochs, got None.'
        )
    # The loops import the hooks, which import this module.
    from .loops import FastTrainLoop

    inherited_keys = {'max_iters', *inspect.signature(FastTrainLoop).parameters}
    return {
        key: value
        for key, value in train_cfg.items()
        if key not in {'by_epoch', *inherited_keys}
    } | dict(type=ResumableEpochLoop)
