"""Access the private state of MMEngine's runner and of torch.distributed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from mmengine.logging import MessageHub, MMLogger
from mmengine.runner import BaseLoop, Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model
from mmseg.datasets import BaseSegDataset
from mmseg.visualization import SegLocalVisualizer
from torch import nn
from torch.distributed import distributed_c10d

#: A runner's `resume` argument. See `select_initial_checkpoint`.
type ResumeMode = bool | Literal['latest']


class ExtensibleRunner(Runner):
    """A `Runner` whose weight initialization is a public, overridable method."""

    def initialize_weights(self) -> None:
        super()._init_model_weights()

    def _init_model_weights(self) -> None:
        self.initialize_weights()


def get_built_datasets(runner: Runner) -> list[BaseSegDataset]:
    """Return the datasets in use. The runner's properties would build the others."""
    loops = runner._train_loop, runner._val_loop, runner._test_loop
    return [loop.dataloader.dataset for loop in loops if isinstance(loop, BaseLoop)]


def is_training(runner: Runner) -> bool:
    return isinstance(runner._train_loop, BaseLoop)


def is_testing(runner: Runner) -> bool:
    return isinstance(runner._test_loop, BaseLoop)


def is_resuming(runner: Runner) -> bool:
    return bool(runner._resume)


def has_loaded_checkpoint(runner: Runner) -> bool:
    return bool(runner._has_loaded)


def get_initial_checkpoint(runner: Runner) -> tuple[str | None, ResumeMode]:
    """Return the `load_from` and `resume` settings of `runner`."""
    return runner._load_from, runner._resume


def set_initial_checkpoint(runner: Runner, source: str | None, *, resume: bool) -> None:
    runner._load_from, runner._resume = source, resume


def get_train_dataloader_config(runner: Runner) -> dict[str, Any] | None:
    """Return the config of the training dataloader, or None if it is an instance."""
    dataloader = runner._train_dataloader
    return dataloader if isinstance(dataloader, dict) else None


def set_train_dataloader_config(runner: Runner, config: dict[str, Any]) -> None:
    runner._train_dataloader = config


def load_weights(
    runner: Runner, model: nn.Module, checkpoint: dict[str, Any], **kwargs: Any
) -> None:
    """Load `checkpoint` into `model`, so that `runner` ignores its `load_from`."""
    _load_checkpoint_to_model(model, checkpoint, logger=runner.logger, **kwargs)
    runner._has_loaded = True


@contextmanager
def isolate_global_instances() -> Iterator[None]:
    """Hide the loggers, message hubs and visualizers that exist outside the block.

    MMEngine shares them by name, so a second run in one process would otherwise
    write to the first run's directory.
    """
    tables = [cls._instance_dict for cls in (MMLogger, MessageHub, SegLocalVisualizer)]
    snapshots = [dict(table) for table in tables]
    for table in tables:
        table.clear()
    try:
        yield
    finally:
        for table, snapshot in zip(tables, snapshots, strict=True):
            table.clear()
            table.update(snapshot)


def get_job_store(prefix: str) -> Any:
    """Return the key-value store that connects this job's ranks, under `prefix`."""
    c10d: Any = distributed_c10d
    return c10d.PrefixStore(prefix, c10d._get_default_store())
