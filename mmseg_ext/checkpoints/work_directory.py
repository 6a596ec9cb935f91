"""Lock a work directory, and select or archive the checkpoints in it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from mmengine.dist import broadcast_object_list, is_main_process

from ..compat.runner_state import ResumeMode
from ..errors import InputError
from ..io.outputs import write_atomically

_LOCK_FILE = '.train.lock'
_SLURM_JOB_FILE = '.slurm_job_id'
_PERIODIC_PATTERNS = ('iter_*.pth', 'epoch_*.pth')


@contextmanager
def lock_work_directory(work_dir: str | Path) -> Iterator[None]:
    """Exclude other training jobs from `work_dir`. All ranks must enter this.

    Rank 0 holds the lock for its job, and the kernel releases it if that process
    dies. It is reentrant within a thread.
    """
    path = Path(work_dir).resolve()
    with ExitStack() as stack:
        errors: list[str | None] = [None]
        if is_main_process():
            try:
                path.mkdir(parents=True, exist_ok=True)
                lock = FileLock(path / _LOCK_FILE, timeout=0, is_singleton=True)
                stack.enter_context(lock)
            except Timeout:
                errors[0] = (
                    f'{path} is locked by another training process. Wait for it to '
                    'exit, or choose another work_dir (--work-dir).'
                )
            except OSError as error:
                errors[0] = (
                    f'Cannot lock the work directory {path}: {error}. Choose another '
                    'work_dir (--work-dir).'
                )
        broadcast_object_list(errors)
        if errors[0]:
            raise InputError(errors[0])
        yield


class InitialCheckpoint(NamedTuple):
    source: str | None
    #: True restores the complete training state, and False only the weights.
    resume: bool


def select_initial_checkpoint(
    work_dir: str | Path, load_from: str | None, resume: ResumeMode
) -> InitialCheckpoint:
    """Select the checkpoint that a training run starts from.

    Args:
        resume: If true, the latest checkpoint of `work_dir` is resumed, unless
            `load_from` names another one there. If `work_dir` has none, True resumes
            `load_from`, and 'latest' loads only its weights.
    """
    latest = find_latest_checkpoint(work_dir)
    if latest and _is_requeued_job(work_dir):
        return InitialCheckpoint(str(latest), resume=True)
    if not resume:
        return InitialCheckpoint(load_from, resume=False)
    if load_from and resume != 'latest':
        is_local = Path(load_from).resolve().parent == Path(work_dir).resolve()
        if is_local or not latest:
            return InitialCheckpoint(load_from, resume=True)
    if latest:
        return InitialCheckpoint(str(latest), resume=True)
    return InitialCheckpoint(load_from, resume=False)


def record_slurm_job(work_dir: str | Path) -> None:
    """Record which Slurm job, if any, wrote the latest checkpoint of `work_dir`."""
    path = Path(work_dir, _SLURM_JOB_FILE)
    if job_id := os.environ.get('SLURM_JOB_ID'):
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(job_id)
    else:
        path.unlink(missing_ok=True)


def _is_requeued_job(work_dir: str | Path) -> bool:
    # A job that was requeued before its first save must not resume an earlier run.
    path = Path(work_dir, _SLURM_JOB_FILE)
    return (
        int(os.environ.get('SLURM_RESTART_COUNT') or 0) > 0
        and path.is_file()
        and path.read_text() == os.environ.get('SLURM_JOB_ID')
    )


def find_latest_checkpoint(work_dir: str | Path) -> Path | None:
    """Return the checkpoint to resume, even if `work_dir` was moved or copied."""
    pointer_path = Path(work_dir, 'last_checkpoint')
    # SIGKILL or a full disk can leave this file empty.
    text = pointer_path.read_text().strip() if pointer_path.is_file() else ''
    recorded_path = Path(text) if text else None
    if recorded_path and Path(work_dir, recorded_path.name).is_file():
        return Path(work_dir, recorded_path.name)
    steps = {
        path: int(step)
        for pattern in _PERIODIC_PATTERNS
        for path in Path(work_dir).glob(pattern)
        if (step := path.stem.partition('_')[2]).isdigit()
    }
    # `recorded_path` is outside `work_dir` if CheckpointHook has an `out_dir`.
    return max(steps, key=lambda path: steps[path], default=recorded_path)


def archive_checkpoints(work_dir: Path, prefix: str) -> Path | None:
    """Move the checkpoints of `work_dir` into a new subdirectory named `prefix`*.

    Returns:
        The subdirectory, or None if there are no checkpoints.
    """
    patterns = (*_PERIODIC_PATTERNS, 'best_*.pth', 'last_checkpoint')
    paths = [path for pattern in patterns for path in work_dir.glob(pattern)]
    if not paths:
        return None
    archive_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=work_dir))
    archive_directory.chmod(work_dir.stat().st_mode)
    for path in paths:
        path.rename(archive_directory / path.name)
    return archive_directory
