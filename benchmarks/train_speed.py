"""Images a second, start-up time and peak memory through tools/train.py, on Linux."""

import argparse
import atexit
import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing.pool import ThreadPool
from pathlib import Path

import torch
from PIL import Image
from setups import DATASETS, MODELS, write_config

from mmseg_ext.datasets import RawCityscapesDataset

TRAIN = Path(__file__).resolve().parents[1] / 'tools/train.py'
ON_GPU = torch.cuda.is_available()
CORES = len(os.sched_getaffinity(0))
WORKERS = 4 if ON_GPU else 1
BATCH = dict(camvid=10, cityscapes=8) if ON_GPU else dict(camvid=4, cityscapes=2)
# A set-up, its worker count and its flags. Upstream --amp does not run on a CPU.
AMP = ['--amp'] if ON_GPU else []
NO_COMPILE = ['--cfg-options', 'train_cfg.compile=False']
VARIANTS = {
    'stock': ('stock', WORKERS, []),
    'tuned': ('tuned', CORES - 2, AMP),
    'tuned-more-workers': ('tuned', CORES, AMP),
    'tuned-compile': ('tuned', CORES - 2, [*AMP, '--cfg-options', 'compile=True']),
    'ours': ('ours', WORKERS, []),
    'ours-eager': ('ours', WORKERS, [*NO_COMPILE, 'train_cfg.cuda_graph=False']),
    'ours-graph': ('ours', WORKERS, NO_COMPILE),
    'ours-compile': ('ours', WORKERS, ['--cfg-options', 'train_cfg.compile=True']),
}


def copy_cityscapes(source, target, count):
    """Repeat the frames in `source`, with the masks that upstream MMSeg needs."""
    frames = []
    for split in ('train', 'val'):
        prefix = dict(img_path=f'leftImg8bit/{split}', seg_map_path=f'gtFine/{split}')
        dataset = RawCityscapesDataset(data_root=str(source), data_prefix=prefix)
        for index in range(min(len(dataset), count // 2)):
            sample = dataset.get_data_info(index)
            mask = target / f'{split}_{index}.png'
            target.mkdir(exist_ok=True)
            Image.fromarray(dataset.mask_reader.read_class_ids(sample)).save(mask)
            frames.append((sample['img_path'], mask))
    names = (
        'leftImg8bit/train/{}_leftImg8bit.png',
        'gtFine/train/{}_gtFine_labelTrainIds.png',
    )
    for index in range(count):
        for file, name in zip(frames[index % len(frames)], names, strict=True):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / name.format(index))
    return target


class Run:
    """A training process, which is frozen from its first log line until it is timed."""

    def __init__(self, command, timeout):
        self.output = []
        self.peak_bytes = self.gpu_mib = 0
        start = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)),
            start_new_session=True,
        )
        atexit.register(self.signal, signal.SIGKILL)
        threading.Thread(target=self._watch_memory, daemon=True).start()
        deadline = threading.Timer(timeout, self.signal, [signal.SIGKILL])
        deadline.daemon = True
        deadline.start()
        self.started = self._next_iteration() is not None
        deadline.cancel()
        self.start_up = time.perf_counter() - start
        self.signal(signal.SIGSTOP)

    def signal(self, number):
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)

    def _watch_memory(self):
        """Private memory: the anonymous pages of the process and its workers."""
        while self.process.poll() is None:
            with contextlib.suppress(OSError, TypeError):
                pid = self.process.pid
                children = Path(f'/proc/{pid}/task/{pid}/children').read_text().split()
                reports = (
                    Path(f'/proc/{p}/smaps_rollup').read_text()
                    for p in [pid, *children]
                )
                kib = sum(int(re.search(r'Pss_Anon:\s+(\d+)', r)[1]) for r in reports)
                self.peak_bytes = max(self.peak_bytes, 1024 * kib)
            time.sleep(2)

    def _next_iteration(self):
        for line in self.process.stdout:
            self.output.append(line)
            if memory := re.search(r'Reserved: (\d+) MiB', line):
                self.gpu_mib += int(memory[1])
            if dataset := re.search(r'stays on the GPU: (\d+) MiB', line):
                self.gpu_mib -= int(dataset[1])
            if iteration := re.search(r'Iter\(train\) \[\s*(\d+)/', line):
                return int(iteration[1])
        return None

    def measure_iteration_rate(self, queued, seconds):
        """Timed once the batches that the workers had ready are used up."""
        self.signal(signal.SIGCONT)
        try:
            first = resumed = self._next_iteration()
            while first < resumed + queued:
                first = self._next_iteration()
            start, last = time.perf_counter(), first
            while time.perf_counter() - start < seconds or last < first + queued // 2:
                last = self._next_iteration()
            return (last - first) / (time.perf_counter() - start)
        except TypeError:
            return None
        finally:
            self.signal(signal.SIGKILL)


def create_train_command(directory, roots, crop, model, dataset, variant):
    setup, workers, flags = VARIANTS[variant]
    work_dir = directory / f'{model}_{dataset}_{variant}'
    config = write_config(
        work_dir / 'setup.py', model, dataset, setup, BATCH[dataset], workers, crop
    )
    if ON_GPU:
        with config.open('a') as file:
            print("custom_imports['imports'] += ['gpu_memory_hook']", file=file)
            print("custom_hooks = [dict(type='GpuMemoryHook')]", file=file)
    command = [sys.executable, TRAIN, config, '--work-dir', work_dir]
    command += ['--data-root', roots[dataset], *flags, '--cfg-options']
    command += [f'{key}=None' for key in ('val_cfg', 'val_dataloader', 'val_evaluator')]
    command += [
        'train_cfg.max_iters=160000',
        'default_hooks.checkpoint.interval=160000',
    ]
    return [*command, f'default_hooks.logger.interval={10 if ON_GPU else 2}']


def measure_rates(args, commands):
    # A daemon pool, so that an interrupted benchmark does not wait for its runs.
    with ThreadPool(len(commands)) as pool:
        runs = pool.map(lambda command: Run(command, args.timeout), commands.values())
    for (model, dataset, variant), run in zip(commands, runs, strict=True):
        rate = run.started and run.measure_iteration_rate(
            2 * VARIANTS[variant][1], args.seconds
        )
        label = f'{model:10}{dataset:12}{variant:20}'
        if not rate:
            print(
                label,
                f'did not train within {args.timeout} s:',
                *run.output[-args.tail :],
                flush=True,
            )
            continue
        yield (model, dataset, variant), rate * BATCH[dataset], run


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--data', type=Path, default=Path('data'), help='holds camvid/ and cityscapes/'
    )
    parser.add_argument('--models', nargs='+', choices=MODELS, default=list(MODELS))
    parser.add_argument(
        '--datasets', nargs='+', choices=DATASETS, default=list(DATASETS)
    )
    parser.add_argument(
        '--variants', nargs='+', choices=VARIANTS, default=list(VARIANTS)
    )
    parser.add_argument(
        '--frames', type=int, default=200, help='Cityscapes frames to make'
    )
    parser.add_argument(
        '--seconds', type=float, default=10, help='the time of each measurement'
    )
    parser.add_argument(
        '--timeout', type=float, default=600, help='the longest start-up'
    )
    parser.add_argument(
        '--tail', type=int, default=3, help="lines to show of a failed run's log"
    )
    parser.add_argument(
        '--jobs',
        type=int,
        default=1,
        help='runs that start up at once, which slows each start',
    )
    parser.add_argument('--crop', type=int, nargs=2, metavar=('H', 'W'))
    parser.add_argument('--json', type=Path, help='append each row to this file')
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    print(
        f'torch {torch.__version__}, {CORES} cores',
        torch.cuda.get_device_name() if ON_GPU else '',
    )
    print(' ' * 42, 'images/s  x stock start, s  RAM, GB GPU, MiB')
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ['MMSEG_EXT_CACHE'] = str(directory / 'cache')
        roots = dict(camvid=args.data / 'camvid')
        if 'cityscapes' in args.datasets:
            roots['cityscapes'] = copy_cityscapes(
                args.data / 'cityscapes', directory / 'data', args.frames
            )
        cases = list(itertools.product(args.models, args.datasets, args.variants))
        rates = {}
        for start in range(0, len(cases), args.jobs):
            commands = {
                c: create_train_command(
                    directory, roots, args.crop and tuple(args.crop), *c
                )
                for c in cases[start : start + args.jobs]
            }
            for (model, dataset, variant), rate, run in measure_rates(args, commands):
                rates[model, dataset, variant] = rate
                ratio = rate / rates.get((model, dataset, 'stock'), float('nan'))
                print(
                    f'{model:10}{dataset:12}{variant:20}{rate:9.1f}{ratio:9.2f}'
                    f'{run.start_up:9.0f}{run.peak_bytes / 1e9:9.2f}{run.gpu_mib:9}',
                    flush=True,
                )
                if args.json:
                    row = dict(model=model, dataset=dataset, variant=variant)
                    row |= dict(images_per_second=rate, start_seconds=run.start_up)
                    with args.json.open('a') as file:
                        print(json.dumps(dict(row, gpu_mib=run.gpu_mib)), file=file)
    sys.exit(len(rates) < len(cases))
