"""Choose the objective, batch source and step executor of a run."""

import gc
import math
import time
from collections import Counter
from typing import NamedTuple

import torch
import torch.distributed as dist
from mmengine.model import MMDistributedDataParallel
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ...compat.training_state import (
    get_forward_hooks,
    get_unsynchronized_buffer_options,
)
from ...models.introspection import unwrap_model
from ...structures.batch import SegBatch
from ..objectives.base import Objective
from ..objectives.supervised import (
    DataSampleObjective,
    SupervisedObjective,
    has_default_loss,
)
from .executors import (
    CudaGraphExecutor,
    EagerExecutor,
    LossFunction,
    StepExecutor,
    StepMetrics,
)
from .executors.loss_function import get_batch_shapes

_KNOWN_PACKAGES = {
    'torch',
    'timm',
    'mmcv',
    'mmengine',
    'mmseg',
    'mmpretrain',
    'mmseg_ext',
}
_COMPILE_SECONDS = 100
# The fraction of a step's time that compiling is expected to save.
_COMPILE_GAIN = 0.4
# The steps of one shape that follow its warm-up. One of them may still be a capture.
_TIMED_STEPS = range(4, 7)


class StepOptions(NamedTuple):
    """`FastTrainLoop`'s options. None selects automatically."""

    bfloat16: bool | None
    channels_last: bool
    compile: bool | None
    cuda_graph: bool | None


def has_default_wrapper(runner: Runner) -> bool:
    """Return whether the model is unwrapped, or has the default DDP wrapper."""
    return runner.model is unwrap_model(runner.model) or (
        isinstance(runner.model, MMDistributedDataParallel)
        and not runner.cfg.get('model_wrapper_cfg')
    )


def create_objective(runner: Runner) -> Objective:
    segmentor = unwrap_model(runner.model)
    if not has_default_wrapper(runner):
        return DataSampleObjective(segmentor, runner.model)
    if has_default_loss(segmentor):
        return SupervisedObjective(segmentor)
    return DataSampleObjective(segmentor, segmentor)


def find_capture_obstacle(
    runner: Runner, objective: Objective, allows_custom_code: bool
) -> str | None:
    """Return why a step cannot be captured as a CUDA graph, or None if it can."""
    if objective.reads_metas:
        return 'the model has a custom loss method, forward hook or wrapper'
    if type(runner.optim_wrapper) is not OptimWrapper:
        return f'optim_wrapper is {type(runner.optim_wrapper).__name__}'
    if runner.distributed and 'nccl' not in dist.get_backend():
        return f'the distributed backend is {dist.get_backend()}'
    if runner.distributed and runner.cfg.get('find_unused_parameters'):
        return 'find_unused_parameters is set'
    if allows_custom_code:
        return None
    for module in objective.modules():
        for component in (type(module), *get_forward_hooks(module)):
            package = getattr(component, '__module__', None) or ''
            if package.partition('.')[0] not in _KNOWN_PACKAGES:
                name = getattr(component, '__name__', type(component).__name__)
                return (
                    f'a replay would skip the Python code of {name}. If it only runs '
                    'tensor operations, set train_cfg.cuda_graph=True'
                )
    return None


def find_compile_obstacle(runner: Runner, objective: Objective) -> str | None:
    """Return why `objective` cannot be compiled, or None if it can."""
    if objective.reads_metas:
        return 'the model has a custom loss method, forward hook or wrapper'
    if runner.world_size > 1 and any(
        isinstance(module, nn.SyncBatchNorm) for module in objective.modules()
    ):
        return 'SyncBN splits the compiled graph at every normalization layer'
    return None


def create_executor(
    runner: Runner, loss_function: LossFunction, cuda_graph: bool | None
) -> StepExecutor:
    """Return the fastest executor that supports the run, and log why if it is eager."""
    objective, wrapper = loss_function.objective, runner.optim_wrapper
    if cuda_graph is not False:
        obstacle = find_capture_obstacle(runner, objective, bool(cuda_graph))
        if obstacle is None:
            return CudaGraphExecutor(loss_function, wrapper)
        loss_function.log_fallback('cuda_graph', obstacle)
    if not (runner.distributed and has_default_wrapper(runner)):
        return EagerExecutor(loss_function, wrapper, runner.model)
    parallel = DistributedDataParallel(
        loss_function,
        find_unused_parameters=runner.cfg.get('find_unused_parameters', False),
        init_sync=False,
        **get_unsynchronized_buffer_options(),
    )
    return EagerExecutor(parallel, wrapper, parallel)


def remove_model_wrapper(runner: Runner) -> None:
    """Drop DDP from `runner.model`, because the executor reduces the gradients."""
    runner.model = unwrap_model(runner.model)
    # Its reducer pins gradient accumulation to a stream that cannot be captured.
    gc.collect()


class CompilingExecutor:
    """Times a few steps of `executor`, and compiles if the rest of the run repays it.

    Args:
        step_count: The steps left in the run. `math.inf` compiles at once.
    """

    def __init__(
        self,
        executor: StepExecutor,
        loss_function: LossFunction,
        wrapper: OptimWrapper,
        step_count: float,
    ) -> None:
        self._executor = executor
        self._loss_function = loss_function
        self._wrapper = wrapper
        self._step_count = step_count
        self._shape_counts: Counter[object] = Counter()
        self._step_seconds = math.inf
        self._is_decided = False
        self.release_memory = executor.release_memory

    def run_step(self, batch: SegBatch) -> StepMetrics:
        if self._is_decided:
            return self._executor.run_step(batch)
        if self._step_count == math.inf:
            self._compile_step(batch)
            return self._executor.run_step(batch)
        shapes = get_batch_shapes(batch)
        self._shape_counts[shapes] += 1
        if self._shape_counts[shapes] < _TIMED_STEPS[0]:
            return self._executor.run_step(batch)
        torch.get_device_module(self._loss_function.device).synchronize()
        start = time.perf_counter()
        metrics = self._executor.run_step(batch)
        torch.get_device_module(self._loss_function.device).synchronize()
        self._step_seconds = min(self._step_seconds, time.perf_counter() - start)
        if self._shape_counts[shapes] == _TIMED_STEPS[-1]:
            self._is_decided = True
            shape_fraction = self._shape_counts[shapes] / self._shape_counts.total()
            seconds_left = self._step_seconds * self._step_count * shape_fraction
            if _COMPILE_GAIN * seconds_left > _COMPILE_SECONDS:
                self._compile_step(batch)
        return metrics

    def _compile_step(self, batch: SegBatch) -> None:
        self._is_decided = True
        self.release_memory()
        self._loss_function.compile_for_batch(batch, self._wrapper)
