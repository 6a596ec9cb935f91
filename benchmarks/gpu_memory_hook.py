"""A hook that prints the GPU memory that training holds, for train_speed.py."""

import torch
from mmengine.hooks import Hook
from mmseg.registry import HOOKS

# After cuDNN's kernel search and any compilation, which allocate temporarily.
SETTLED_ITERATION = 9


@HOOKS.register_module()
class GpuMemoryHook(Hook):
    """Reports reserved memory: allocated memory omits a CUDA graph's activations."""

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        if batch_idx == SETTLED_ITERATION:
            torch.cuda.empty_cache()
        elif batch_idx == 2 * SETTLED_ITERATION:
            print(f'Reserved: {torch.cuda.memory_reserved() >> 20} MiB', flush=True)
