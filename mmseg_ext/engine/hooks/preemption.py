"""Save a checkpoint and exit on SIGTERM."""

import functools
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from mmengine.config import Config
from mmengine.dist import barrier, is_main_process
from mmengine.hooks import CheckpointHook, EMAHook, Hook
from mmengine.runner import IterBasedTrainLoop, Runner
from mmseg.registry import HOOKS
from torch.utils.data import DataLoader

from ...compat.checkpoint_hook import save_with_hook
from ...compat.training_state import get_accumulation_count
from ...config.traversal import DATALOADER_KEYS
from ..distributed import FlagReducer
from ..epochs import ResumableEpochLoop

# Ranks must agree to stop, and a round trip at every step would slow a fast one.
_STOP_CHECK_INTERVAL = 4
_SIGTERM_EXIT_CODE = 128 + signal.SIGTERM

type _SignalHandler = Callable[[int, FrameType | None], object] | int | None


def install_worker_sigterm_handler(
    worker_init_fn: Callable[[int], None] | None, worker_id: int
) -> None:
    """Make a loader worker ignore SIGTERM unless the training process sent it.

    Slurm signals every process, and a worker's exit would end the run before it saves.
    This then calls `worker_init_fn`, if any, with `worker_id`.
    """
    # Under 'forkserver', `os.getppid` is the server and not the training process.
    parent = multiprocessing.parent_process()

    def wait_for_sigterm(sender_pid: int | None) -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != sender_pid:
            pass
        os._exit(0)

    if parent and hasattr(signal, 'sigwaitinfo'):
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(
            target=wait_for_sigterm, args=[parent.pid], daemon=True
        ).start()
    if worker_init_fn:
        worker_init_fn(worker_id)


def protect_loader_workers(loader: DataLoader[object]) -> None:
    """Run `install_worker_sigterm_handler` in each worker of `loader`."""
    loader.worker_init_fn = functools.partial(
        install_worker_sigterm_handler, loader.worker_init_fn
    )


def start_fork_server_if_used(cfg: Config) -> None:
    """Start the fork server with SIGTERM blocked, if a loader in `cfg` uses it.

    Loader workers exit with the server, which exits with the training process.
    """
    start_methods = [
        (cfg.get(key) or {}).get('multiprocessing_context') for key in DATALOADER_KEYS
    ]
    if 'forkserver' not in (multiprocessing.get_start_method(), *start_methods):
        return
    # A worker may otherwise unpickle an MMSeg dataset before the stack is patched.
    multiprocessing.set_forkserver_preload(['__main__', 'mmseg_ext'])
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@HOOKS.register_module()
class PreemptionHook(Hook):
    """On SIGTERM to any rank, save a checkpoint and exit every rank with code 143."""

    # After the schedulers have stepped, so that the state is that between two steps.
    priority = 'LOWEST'

    def __init__(self) -> None:
        self._previous_handler: _SignalHandler = None
        self._is_active = False
        self._has_signal = False
        self._saved_iteration: int | None = None

    def before_train(self, runner: Runner) -> None:
        self._is_active = (
            threading.current_thread() is threading.main_thread()
            and isinstance(runner.train_loop, IterBasedTrainLoop | ResumableEpochLoop)
        )
        if self._is_active:
            self._reducer = FlagReducer()
            self._previous_handler = signal.signal(signal.SIGTERM, self._record_signal)

    def _record_signal(self, *_: object) -> None:
        self._has_signal = True

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: object
    ) -> None:
        iteration = runner.iter + 1
        # Gradients that are still being accumulated are in no checkpoint.
        interval = get_accumulation_count(runner.optim_wrapper)
        interval *= _STOP_CHECK_INTERVAL if runner.distributed else 1
        if iteration % interval == 0 and iteration != runner.max_iters:
            self._exit_if_signaled(runner, iteration)

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: object
    ) -> None:
        # Validation can outlast the grace period. An EMAHook has swapped the weights.
        if self._has_signal and not any(
            isinstance(hook, EMAHook) for hook in runner.hooks
        ):
            self._save_checkpoint(runner, runner.iter)
            if not runner.distributed:
                self._exit_if_signaled(runner, runner.iter)

    def after_train(self, runner: Runner) -> None:
        self._exit_if_signaled(runner, runner.iter)
        self.restore_signal_handler()

    def restore_signal_handler(self) -> None:
        if self._is_active:
            signal.signal(signal.SIGTERM, self._previous_handler)
            self._is_active = False

    def _exit_if_signaled(self, runner: Runner, iteration: int) -> None:
        if not (self._is_active and self._reducer.reduce_flag(self._has_signal)):
            return
        self._save_checkpoint(runner, iteration)
        # A launcher kills the other ranks as soon as one exits.
        barrier()
        runner.logger.info(
            f'Stopped by SIGTERM, and saved at iteration {iteration}. '
            'Continue with resume=True (--resume)'
        )
        runner.call_hook('after_run')
        raise SystemExit(_SIGTERM_EXIT_CODE)

    def _save_checkpoint(self, runner: Runner, iteration: int) -> None:
        if self._saved_iteration == iteration:
            return
        self._saved_iteration = iteration
        meta = dict(epoch=runner.epoch, iter=iteration)
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook) and not hook.by_epoch:
                save_with_hook(hook, runner, iteration, meta)
                return
        if is_main_process():
            path = Path(runner.work_dir, f'iter_{iteration}.pth')
            runner.save_checkpoint(runner.work_dir, path.name, meta=meta)
            path.with_name('last_checkpoint').write_text(str(path))
