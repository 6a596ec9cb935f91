"""The default training loop."""

import functools
import math
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import LoggerHook
from mmengine.optim import OptimWrapper
from mmengine.runner import IterBasedTrainLoop, Runner
from mmseg.registry import LOOPS
from torch import nn

from ...compat.bfloat16 import keep_grouped_convs_in_float32
from ...datasets.loading.batch_source import BatchSource
from ...datasets.loading.cache_builder import build_cache
from ...datasets.loading.collation import Padding
from ...datasets.loading.device_source import DeviceBatchSource
from ...datasets.loading.sampling import SamplingPlan
from ...datasets.loading.worker_source import WorkerBatchSource
from ...errors import InputError
from ...io.private_cache import get_private_cache_directory
from ...models.introspection import unwrap_model
from ...runtime.allocator import release_freed_memory, reuse_freed_memory
from ...runtime.compilation import use_compilation_cache
from ...runtime.precision import has_fast_bfloat16
from ...runtime.seeding import derive_seed, seed_host
from ...structures.batch import SegBatch
from ..hooks.preemption import install_worker_sigterm_handler
from ..objectives.supervised import SupervisedObjective
from .executors import CudaGraphExecutor, LossFunction, StepExecutor
from .metric_queue import MetricQueue
from .source_selection import (
    compute_dataset_budget,
    load_first_batch,
    select_batch_source,
)
from .step_planning import (
    CompilingExecutor,
    StepOptions,
    create_executor,
    create_objective,
    find_compile_obstacle,
    has_default_wrapper,
    remove_model_wrapper,
)
from .training_config import optimize_wrapper_config, require_default_training

_WORKER_KEYS = ('num_workers', 'prefetch_factor', 'multiprocessing_context', 'timeout')


@LOOPS.register_module()
class FastTrainLoop(IterBasedTrainLoop):
    """`IterBasedTrainLoop` with cached files, seeded batches and an optimized step.

    An option of None is selected from the device, the model and the run's length.

    Args:
        bfloat16: Compute in bfloat16.
        compile: Apply `torch.compile` to the augmentation, the network and the loss.
        cuda_graph: Replay the step as one CUDA graph.
        channels_last: Give the model its input in that layout.
        device_dataset: Keep the dataset in GPU memory if it fits, and crop it there.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        bfloat16: bool | None = None,
        compile: bool | None = None,
        cuda_graph: bool | None = None,
        channels_last: bool = True,
        device_dataset: bool = True,
        **kwargs: Any,
    ) -> None:
        require_default_training(dataloader, unwrap_model(runner.model))
        # The base class would start workers now, before a resume sets the iteration.
        self._loader_options = {
            k: dataloader[k] for k in _WORKER_KEYS if k in dataloader
        }
        excluded_keys = (*_WORKER_KEYS, 'persistent_workers')
        super().__init__(
            runner,
            {k: v for k, v in dataloader.items() if k not in excluded_keys},
            **kwargs,
        )
        if not len(self.dataloader.dataset):
            raise InputError(
                'The training set is empty. Check its data_root and suffixes.'
            )
        # MMEngine's own switch compiles train_step, which this loop does not call.
        if runner.cfg.get('compile') not in (None, False):
            compile = True
        self.options = StepOptions(bfloat16, channels_last, compile, cuda_graph)
        #: A hook may replace it in `before_train`.
        self.objective = create_objective(runner)
        self._device_dataset = device_dataset
        self._is_on_gpu = get_device() == 'cuda'
        self._initial_seed = runner.seed
        if get_device() == 'cpu':
            reuse_freed_memory()
        if isinstance(runner.optim_wrapper, dict):
            optimize_wrapper_config(runner.optim_wrapper, bfloat16)

    def run(self) -> nn.Module:
        runner = self.runner
        build_cache(self.dataloader.dataset)
        runner.call_hook('before_train')
        runner.call_hook('before_train_epoch')
        if self._iter < self._max_iters:
            self._run_iterations()
        runner.call_hook('after_train_epoch')
        runner.call_hook('after_train')
        model: nn.Module = runner.model
        return model

    def _run_iterations(self) -> None:
        runner = self.runner
        runner.model.train()
        worker_source = self._create_worker_source()
        loss_function = self._create_loss_function(worker_source)
        source: BatchSource = worker_source
        if self._is_on_gpu and self._device_dataset:
            device = loss_function.device
            source = select_batch_source(
                worker_source, device, compute_dataset_budget(device), runner.logger
            )
        self._executor = self._create_executor(loss_function)
        loggers = [hook for hook in runner.hooks if isinstance(hook, LoggerHook)]
        self._log_interval = loggers[0].interval if loggers else 50
        processor = runner.log_processor
        self._metrics = MetricQueue(
            runner.message_hub, None if processor.custom_cfg else processor.window_size
        )
        for batch in source.iter_batches(self._iter):
            if self.stop_training:
                break
            if not runner.model.training:
                runner.model.train()
            was_compiled = loss_function.is_compiled
            self.run_iter(batch)
            has_just_compiled = loss_function.is_compiled and not was_compiled
            if has_just_compiled and isinstance(source, DeviceBatchSource):
                source.compile_cropping()
            self._decide_current_val_interval()
            is_due = (
                self._iter % self.val_interval == 0 or self._iter == self._max_iters
            )
            if is_due and runner.val_loop is not None and self._iter >= self.val_begin:
                self._executor.release_memory()
                runner.val_loop.run()

    def run_iter(self, data_batch: SegBatch) -> None:
        runner = self.runner
        arguments = dict(batch_idx=self._iter, data_batch=data_batch)
        runner.call_hook('before_train_iter', **arguments)
        seed = derive_seed(runner.seed, runner.rank, self._iter)
        seed_host(seed)
        if self._is_on_gpu:
            torch.cuda.manual_seed(seed)
        metrics = self._executor.run_step(self.objective.prepare_batch(data_batch))
        step_count = self._iter + 1
        # LoggerHook also writes a line at the end of the first pass over the data.
        is_logged = step_count % self._log_interval == 0 or step_count in (
            self._max_iters,
            len(self.dataloader),
        )
        outputs = self._metrics.add_step(metrics, flush=is_logged)
        runner.call_hook('after_train_iter', outputs=outputs, **arguments)
        self._iter += 1

    def _create_worker_source(self) -> WorkerBatchSource:
        runner, loader = self.runner, self.dataloader
        # A resume restores the seed only after the sampler is built.
        if getattr(loader.sampler, 'seed', None) == self._initial_seed:
            loader.sampler.seed = runner.seed
        plan = SamplingPlan(
            loader.batch_sampler,
            len(loader.dataset),
            self._max_iters,
            runner.seed,
            runner.rank,
            runner.world_size,
        )
        preprocessor = self.objective.segmentor.data_preprocessor
        padding = Padding(*(getattr(preprocessor, name) for name in Padding._fields))
        options = dict(
            self._loader_options,
            pin_memory=self._is_on_gpu,
            worker_init_fn=functools.partial(install_worker_sigterm_handler, None),
        )
        return WorkerBatchSource(loader.dataset, plan, padding, options)

    def _create_loss_function(self, source: WorkerBatchSource) -> LossFunction:
        runner = self.runner
        if type(self.objective) is SupervisedObjective:
            # A forward hook added in `before_train` requires calling the model itself.
            self.objective = create_objective(runner)
        objective = self.objective
        if runner.distributed and has_default_wrapper(runner):
            remove_model_wrapper(runner)
        bfloat16 = self.options.bfloat16
        if bfloat16 is None:
            bfloat16 = has_fast_bfloat16(get_device())
        # Any other wrapper has its own precision.
        objective.uses_bfloat16 = (
            bfloat16 and type(runner.optim_wrapper) is OptimWrapper
        )
        objective.uses_channels_last = self.options.channels_last
        if objective.uses_bfloat16 and get_device() == 'cpu':
            keep_grouped_convs_in_float32(objective.segmentor)
        loss_function = LossFunction(objective, runner.logger)
        batch = objective.prepare_batch(load_first_batch(source, self._iter))
        loss_function.disable_unsupported_options(batch, runner.optim_wrapper)
        release_freed_memory()
        return loss_function

    def _create_executor(self, loss_function: LossFunction) -> StepExecutor:
        runner, options = self.runner, self.options
        if options.cuda_graph and not self._is_on_gpu:
            loss_function.log_fallback('cuda_graph', f'the device is {get_device()}')
        cuda_graph = options.cuda_graph if self._is_on_gpu else False
        executor = create_executor(runner, loss_function, cuda_graph)
        features = dict(
            bfloat16=self.objective.uses_bfloat16,
            channels_last=self.objective.uses_channels_last,
            cuda_graph=isinstance(executor, CudaGraphExecutor),
        )
        names = ', '.join(name for name, is_used in features.items() if is_used)
        runner.logger.info(f'The training step uses: {names or "float32"}')
        if not (self._is_on_gpu if options.compile is None else options.compile):
            return executor
        if obstacle := find_compile_obstacle(runner, self.objective):
            loss_function.log_fallback('compile', obstacle)
            return executor
        use_compilation_cache(get_private_cache_directory() / 'inductor')
        step_count = math.inf if options.compile else self._max_iters - self._iter
        return CompilingExecutor(
            executor, loss_function, runner.optim_wrapper, step_count
        )
