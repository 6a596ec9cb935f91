"""Kill training at random points, resume it, and compare with an uninterrupted run."""

import argparse
import contextlib
import io
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import torch

from mmseg_ext.cli import main
from mmseg_ext.datasets.synthetic import write_street_scenes

ITERATIONS = 12
# By phase, the pattern of the temporary files that exist only during that phase.
PHASES = {
    'any phase': None,
    'a save': 'work/.iter_*',
    'the cache build': 'cache/*/.*',
}


def run_training(data_root, directory):
    os.environ['MMSEG_EXT_CACHE'] = str(directory / 'cache')
    command = [
        'train',
        'cenet-ram-am_quick_camvid',
        '--resume',
        '--data-root',
        data_root,
    ]
    command += ['--work-dir', directory / 'work', '--cfg-options']
    command += [f'train_cfg.max_iters={ITERATIONS}', 'train_dataloader.batch_size=2']
    command += [
        f'default_hooks.checkpoint.{k}' for k in ('interval=2', 'max_keep_ckpts=1')
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        sys.exit(main([str(argument) for argument in command]))


def start_training(*args):
    process = multiprocessing.get_context('fork').Process(
        target=run_training, args=args
    )
    process.start()
    return process


def train_to_completion(data_root, directory):
    process = start_training(data_root, directory)
    process.join()
    if process.exitcode:
        sys.exit(f'The run in {directory} failed')
    weights = torch.load(directory / f'work/iter_{ITERATIONS}.pth')['state_dict']
    # Compare bytes, because a parallel torch op here would deadlock the next fork.
    return {key: tensor.numpy().tobytes() for key, tensor in weights.items()}


def kill_training(phase, data_root, directory, run_seconds):
    """Kill a run during `phase`. Return False if it completed first."""
    process = start_training(data_root, directory)
    if pattern := PHASES[phase]:
        temporary_files, target_count = set(), random.randint(1, 4)
        while process.is_alive() and len(temporary_files) < target_count:
            with contextlib.suppress(OSError):
                temporary_files.update(directory.glob(pattern))
    else:
        process.join(random.uniform(0.05, 0.9) * run_seconds)
    process.kill()
    process.join()
    return process.exitcode < 0


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--kills', type=int, default=20)
    kill_count = parser.parse_args().kills
    random.seed(0)
    with tempfile.TemporaryDirectory() as name:
        data_root = Path(name, 'data')
        write_street_scenes(data_root, train=40, val=2, size=(70, 90))
        start_time = time.perf_counter()
        reference = train_to_completion(data_root, Path(name, 'reference'))
        run_seconds = time.perf_counter() - start_time
        for index in range(kill_count):
            phase = list(PHASES)[index % len(PHASES)]
            directories = (Path(name, f'{index}_{attempt}') for attempt in range(20))
            directory = next(
                d
                for d in directories
                if kill_training(phase, data_root, d, run_seconds)
            )
            checkpoints = sorted(path.name for path in directory.glob('work/*iter_*'))
            if train_to_completion(data_root, directory) != reference:
                sys.exit(
                    f'Killed during {phase}, leaving {checkpoints}: the weights differ'
                )
            print(
                f'Killed during {phase}, leaving {checkpoints}: the same weights',
                flush=True,
            )
