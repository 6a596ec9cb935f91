"""Utilities for the latency benchmarks."""

import argparse
import statistics
import warnings
from functools import partial

import numpy as np
import torch

import mmseg_ext
from mmseg_ext.analysis.benchmark import describe_environment
from mmseg_ext.analysis.latency import measure_round_robin, time_calls
from mmseg_ext.config.inference import is_resize
from mmseg_ext.runtime.allocator import reuse_freed_memory
from mmseg_ext.runtime.devices import resolve_device

# isort: split
from mmengine.model import revert_sync_batchnorm
from mmseg.apis import inference_model, init_model


def parse_args(description, size):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument('--size', type=int, nargs=2, default=size, metavar=('H', 'W'))
    parser.add_argument('--rounds', type=int, default=30)
    parser.add_argument('--device', default=resolve_device(None))
    args = parser.parse_args()
    warnings.simplefilter('ignore')
    reuse_freed_memory()
    print(describe_environment(args.device, args.size))
    return args


def build_packaged_model(name, device, **options):
    """Build the model of the packaged config `name`, without its test-time resize."""
    model = init_model(mmseg_ext.config_path(name), device=device, cfg_options=options)
    cfg = model.cfg
    cfg.test_pipeline = [step for step in cfg.test_pipeline if not is_resize(step)]
    return revert_sync_batchnorm(model).eval()


def run_synchronized(function, model):
    function(model)
    if torch.cuda.is_available():
        torch.cuda.synchronize()


@torch.no_grad()
def print_latencies(models, args):
    """Print the latency of each network, then that from an array to a mask."""
    image = np.random.default_rng(0).integers(256, size=(*args.size, 3), dtype=np.uint8)
    batch = torch.randn(1, 3, *args.size, device=args.device)
    modes = {
        'network': lambda model: model(batch),
        'inference_model': lambda model: inference_model(model, image),
    }
    for mode, function in modes.items():
        timers = {
            name: partial(time_calls, partial(run_synchronized, function, model))
            for name, model in models.items()
        }
        medians = {
            name: 1000 * statistics.median(latencies)
            for name, latencies in measure_round_robin(timers, args.rounds).items()
        }
        baseline_ms = next(iter(medians.values()))
        print(f'\n{mode:34}{"ms":>8}{"speed":>8}')
        for name, median_ms in medians.items():
            print(f'{name:34}{median_ms:8.1f}{baseline_ms / median_ms:7.2f}x')
