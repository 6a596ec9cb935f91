"""Measure how checking, startup and resumption scale with dataset size, on Linux."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from train_speed import Run

COMMAND = [sys.executable, '-m', 'mmseg_ext']
CONFIG = 'cenet-ram-am_quick_camvid'


def write_dataset(source, root, count):
    """Copy `count` CamVid pairs under distinct names, so that each is decoded."""
    images = sorted((source / 'train').iterdir())
    for split, pair_count in (('train', count), ('val', 10)):
        for name in (split, f'{split}annot'):
            (root / name).mkdir(parents=True)
        for index in range(pair_count):
            image = images[index % len(images)]
            shutil.copyfile(image, root / split / f'{index}{image.suffix}')
            shutil.copyfile(
                source / f'trainannot/{image.stem}.png',
                root / f'{split}annot/{index}.png',
            )
    return root


def measure_command(*args):
    start = time.perf_counter()
    process = subprocess.Popen([*COMMAND, *args], stdout=subprocess.DEVNULL)
    peak_kib = 0
    for _ in iter(process.poll, 0):
        if process.returncode:
            sys.exit(f'{args} failed')
        status = Path(f'/proc/{process.pid}/status').read_text()
        peak_kib = max(peak_kib, int((status.partition('VmHWM:')[2] or '0').split()[0]))
        time.sleep(0.05)
    return f'{time.perf_counter() - start:6.1f} s {peak_kib / 1000:6.0f} MB'


def build_train_command(root, work_dir):
    return [*COMMAND, 'train', CONFIG, '--data-root', root, '--work-dir', work_dir]


def measure_startup(root, work_dir, *flags):
    command = [*build_train_command(root, work_dir), *flags]
    options = 'train_cfg.max_iters=160000', 'default_hooks.logger.interval=1'
    run = Run([*command, '--cfg-options', *options], timeout=600)
    if not run.iterations_per_second(2, seconds=4):
        sys.exit(''.join(run.output))
    return f'{run.start_up:6.1f} s {run.peak_bytes / 1e6:6.0f} MB private'


def write_checkpoint_at(iteration, root, work_dir):
    command = build_train_command(root, work_dir)
    subprocess.run(
        [*command, '--cfg-options', 'train_cfg.max_iters=1'],
        check=True,
        capture_output=True,
    )
    checkpoint = torch.load(work_dir / 'iter_1.pth')
    checkpoint['meta']['iter'] = checkpoint['param_schedulers'][0]['step'] = iteration
    torch.save(checkpoint, work_dir / 'iter_1.pth')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--data-root', type=Path, default=Path('data/camvid'))
    source = parser.parse_args().data_root
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ['MMSEG_EXT_CACHE'] = str(directory / 'cache')
        for count in (367, 3670):
            root = write_dataset(source, directory / f'train{count}', count)
            write_checkpoint_at(80000, root, work_dir := directory / f'work{count}')
            print(
                f'{count:6} images, new run      '
                f'{measure_startup(root, directory / "new")}'
            )
            print(
                f'{count:6} images, at 80,000    '
                f'{measure_startup(root, work_dir, "--resume")}',
                flush=True,
            )
        for count in (20, 2000, 20000):
            root = write_dataset(source, directory / f'check{count}', count)
            for attempt in ('first', 'second'):
                cost = measure_command(
                    'check', CONFIG, '--data-root', root, '--work-dir', directory
                )
                print(f'{count:6} pairs, {attempt:6} check  {cost}', flush=True)
