"""Extend the private save methods of MMEngine's `CheckpointHook`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.fileio import BaseStorageBackend
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner


class _DeferredRemovalBackend:
    """A file backend whose `remove` only appends the path to `pending_removals`."""

    def __init__(self, backend: BaseStorageBackend) -> None:
        self.backend = backend
        self.pending_removals: list[str] = []

    def remove(self, path: str) -> None:
        self.pending_removals.append(path)

    def __getattr__(self, name: str) -> object:
        return getattr(self.backend, name)


class DeferredRemovalCheckpointHook(CheckpointHook):
    """A `CheckpointHook` that removes old files only after a successful save."""

    file_backend: BaseStorageBackend

    def remove_checkpoint(self, path: str) -> None:
        """Remove `path`, which the save that has just completed superseded."""
        self.file_backend.remove(path)

    @contextmanager
    def _defer_removals(self) -> Iterator[None]:
        backend = self.file_backend
        self.file_backend = deferred = _DeferredRemovalBackend(backend)
        try:
            yield
        finally:
            self.file_backend = backend
        for path in deferred.pending_removals:
            self.remove_checkpoint(path)

    def _save_checkpoint_with_step(self, *args: Any, **kwargs: Any) -> None:
        with self._defer_removals():
            super()._save_checkpoint_with_step(*args, **kwargs)

    def _save_best_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        with self._defer_removals():
            super()._save_best_checkpoint(*args, **kwargs)


def save_with_hook(
    hook: CheckpointHook, runner: Runner, iteration: int, meta: dict[str, int]
) -> None:
    """Save a checkpoint outside the schedule of `hook`, with its retention policy."""
    hook._save_checkpoint_with_step(runner, iteration, meta)
