"""The runner that the packaged configs and the commands use."""

from pathlib import Path
from typing import Any

from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.optim import OptimWrapper
from mmengine.runner import BaseLoop
from mmseg.registry import RUNNERS
from torch import nn
from torch.utils.data import DataLoader

from ..checkpoints.format import Checkpoint
from ..checkpoints.reader import read_checkpoint, read_raw_checkpoint
from ..checkpoints.work_directory import lock_work_directory, record_slurm_job
from ..compat.overrides import (
    ignore_gradient_stride_warning,
    redirect_url_loading,
    skip_sync_batchnorm_conversion,
)
from ..compat.runner_state import (
    ExtensibleRunner,
    get_train_dataloader_config,
    load_weights,
    set_train_dataloader_config,
)
from ..datasets.upstream_adapter import adapt_dataloader_config, keep_repeated_samples
from ..errors import InputError
from ..io.outputs import write_atomically
from ..models.introspection import unwrap_model
from ..runtime.allocator import reuse_freed_memory
from ..runtime.terminal import escape_log_record
from .config_copy import write_config_copy
from .distributed import (
    convert_batch_norms,
    get_cpu_wrapper_config,
    initialize_process_group,
)
from .epochs import resolve_epoch_loop
from .hooks.defaults import register_runner_hooks
from .hooks.preemption import (
    PreemptionHook,
    protect_loader_workers,
    start_fork_server_if_used,
)
from .log_filter import hide_routine_messages
from .startup import begin_training, select_initial_state
from .substitutions import substitute_hook, substitute_loop, substitute_optim_wrapper

#: A component, or the config from which MMEngine builds it.
type Buildable[T] = T | dict[str, Any]


@RUNNERS.register_module()
class SegRunner(ExtensibleRunner):
    """MMEngine's runner with validated, atomic checkpoints and concise logging."""

    #: The name of the checkpoint being loaded, for error messages.
    checkpoint_source: str | None = None

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        initialize_process_group(self.launcher, env_cfg)
        if get_device() == 'cpu':
            reuse_freed_memory()
        super().setup_env(env_cfg)

    def wrap_model(
        self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module
    ) -> nn.Module:
        is_on_cpu = get_device() == 'cpu'
        if self.distributed and (is_on_cpu or self.cfg.get('sync_bn') == 'torch'):
            model = convert_batch_norms(model, synchronize=not is_on_cpu)
            if is_on_cpu:
                model_wrapper_cfg = get_cpu_wrapper_config(self.cfg, model_wrapper_cfg)
            with skip_sync_batchnorm_conversion():
                wrapped: nn.Module = super().wrap_model(model_wrapper_cfg, model)
        else:
            wrapped = super().wrap_model(model_wrapper_cfg, model)
        return wrapped

    def build_train_loop(self, loop: Buildable[BaseLoop]) -> BaseLoop:
        if isinstance(loop, dict):
            loop = resolve_epoch_loop(loop)
        if dataloader := get_train_dataloader_config(self):
            dataloader = keep_repeated_samples(self._adapt_dataloader(dataloader))
            set_train_dataloader_config(self, dataloader)
        return super().build_train_loop(loop)

    def build_val_loop(self, loop: Buildable[BaseLoop]) -> BaseLoop:
        return super().build_val_loop(substitute_loop(loop, 'ValLoop'))

    def build_test_loop(self, loop: Buildable[BaseLoop]) -> BaseLoop:
        return super().build_test_loop(substitute_loop(loop, 'TestLoop'))

    def build_optim_wrapper(
        self, optim_wrapper: Buildable[OptimWrapper]
    ) -> OptimWrapper:
        return super().build_optim_wrapper(substitute_optim_wrapper(optim_wrapper))

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        hide_routine_messages(logger)
        logger.addFilter(escape_log_record)
        return logger

    def build_dataloader(
        self, dataloader: Buildable[DataLoader[object]], *args: Any, **kwargs: Any
    ) -> DataLoader[object]:
        if not isinstance(dataloader, dict):
            return dataloader
        start_fork_server_if_used(self.cfg)
        loader: DataLoader[object] = super().build_dataloader(
            self._adapt_dataloader(dataloader), *args, **kwargs
        )
        protect_loader_workers(loader)
        return loader

    def _adapt_dataloader(self, dataloader: dict[str, Any]) -> dict[str, Any]:
        if self.cfg.get('check_data', True):
            return adapt_dataloader_config(dataloader)
        return dataloader

    def register_hook(
        self, hook: Buildable[Hook], priority: str | int | None = None
    ) -> None:
        super().register_hook(substitute_hook(hook), priority)

    def register_hooks(self, *args: Any, **kwargs: Any) -> None:
        super().register_hooks(*args, **kwargs)
        register_runner_hooks(self)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        # After all hooks, so that a run that fails their checks changes no file.
        if fn_name == 'before_train':
            begin_training(self)
        elif fn_name == 'before_test':
            write_config_copy(self, replace=False)

    def dump_config(self) -> None:
        """Do nothing, because the constructor calls this without holding the lock."""

    def initialize_weights(self) -> None:
        with redirect_url_loading(read_raw_checkpoint):
            super().initialize_weights()

    def train(self) -> nn.Module:
        with lock_work_directory(self.work_dir), ignore_gradient_stride_warning():
            select_initial_state(self)
            try:
                model: nn.Module = super().train()
            finally:
                for hook in self.hooks:
                    if isinstance(hook, PreemptionHook):
                        hook.restore_signal_handler()
        return model

    def load_checkpoint(
        self,
        filename: str,
        map_location: object = 'cpu',
        strict: bool = False,
        **kwargs: Any,
    ) -> Checkpoint:
        checkpoint = read_checkpoint(filename)
        self.checkpoint_source = filename
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        load_weights(
            self, unwrap_model(self.model), checkpoint, strict=strict, **kwargs
        )
        self.logger.info(f'Loaded {filename}')
        return checkpoint

    @master_only
    def save_checkpoint(
        self, out_dir: str, filename: str, *args: Any, **kwargs: Any
    ) -> None:
        if '://' in out_dir:
            super().save_checkpoint(out_dir, filename, *args, **kwargs)
            record_slurm_job(self.work_dir)
            return
        path = Path(out_dir, filename)
        try:
            with write_atomically(path) as temporary_path:
                super().save_checkpoint(out_dir, temporary_path.name, *args, **kwargs)
            record_slurm_job(self.work_dir)
        except OSError as error:
            raise InputError(
                f'Cannot save {path}: {error.strerror}. Existing checkpoints are '
                'intact. Free disk space, then rerun with resume=True (--resume).'
            ) from error
