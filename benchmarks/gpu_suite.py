"""Run the GPU tests, then the timings, then any training runs. It needs no network.

Rerunning it with the same --out skips the stages that have succeeded.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INFERENCE_MODELS = (
    'cenet-ram-am_1xb10-160k_cityscapes-512x1024',
    'dcf-deeplab_1xb8-40k_cityscapes-768x768',
    'hanet_r50-d16_4xb2-40k_cityscapes-768x768',
)
# A stopped training run needs this long to save its checkpoint.
SHUTDOWN_SECONDS = 15
INCOMPLETE_EXIT_CODE = 3


def create_stages(args):
    """Return the Python arguments of each stage, by name, in order."""
    process_count = min(len(os.sched_getaffinity(0)) // 2, 8)
    tests = ['-m', 'pytest', '-q', '-m', 'gpu', f'--numprocesses={process_count}']
    training_speed = [
        *('benchmarks/train_speed.py', '--data', args.data),
        *('--json', args.out / 'train_speed.jsonl', '--jobs', args.jobs),
        *('--variants', 'stock', 'tuned', 'ours', '--seconds', args.seconds),
        *(['--crop', 64, 64, '--frames', 4] if args.tiny else []),
    ]
    inference_size = (64, 64) if args.tiny else (512, 1024)
    inference_speed = [
        *('-m', 'mmseg_ext', 'benchmark', '--json', '--size', *inference_size),
        *('--calls', 3 if args.tiny else 300, '--ways', 'stock', 'eager'),
        *([] if args.tiny else ['tuned']),
    ]
    stages = {
        'tests': [*tests, '--dist=worksteal', '--tb=short'],
        'train-speed-cenet': [*training_speed, '--models', 'cenet'],
        'train-speed-dcf-hanet': [
            *(*training_speed, '--models', 'dcf', 'hanet', '--datasets', 'camvid'),
        ],
    }
    for model in INFERENCE_MODELS:
        stages[f'inference-{model.partition("_")[0]}'] = [*inference_speed, '--', model]
    for config, data_root in args.train:
        name = f'train-{Path(config).stem}'
        stages[name] = [
            *(
                'tools/train.py',
                Path(config).resolve() if Path(config).exists() else config,
            ),
            *('--data-root', Path(data_root).resolve()),
            *('--work-dir', args.out / name, '--resume'),
        ]
    return stages


def run_stage(arguments, log_path, timeout):
    """Return the exit code of a Python process, or None if `timeout` stopped it."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.getenv('PYTHONPATH')]))
    environment = dict(os.environ, PYTHONPATH=search_path, HF_HUB_OFFLINE='1')
    with log_path.open('w') as log:
        process = subprocess.Popen(
            [sys.executable, '-u', *map(str, arguments)],
            cwd=ROOT,
            env=environment,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(SHUTDOWN_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def run_stages(stages, output_directory, time_limit=None):
    """Run each stage that has not succeeded yet. Return the suite's exit code."""
    output_directory.mkdir(parents=True, exist_ok=True)
    results_path, start, exit_code = output_directory / 'results.jsonl', time.time(), 0
    lines = results_path.read_text().splitlines() if results_path.exists() else []
    succeeded = {r['stage'] for r in map(json.loads, lines) if r['status'] == 'passed'}
    for name, arguments in stages.items():
        if name in succeeded:
            continue
        stage_start, timeout = time.time(), None
        if time_limit is not None:
            timeout = start + time_limit - SHUTDOWN_SECONDS - stage_start
        log_path, code = output_directory / f'{name}.log', None
        if timeout is None or timeout > 0:
            code = run_stage(arguments, log_path, timeout)
        status = {0: 'passed', None: 'stopped'}.get(code, 'failed')
        seconds = round(time.time() - stage_start)
        with results_path.open('a') as file:
            print(
                json.dumps(dict(stage=name, status=status, seconds=seconds)), file=file
            )
        print(f'{name}: {status} after {seconds} s, see {log_path}', flush=True)
        if code is None:
            print('The time limit is reached. Rerun the command to continue.')
            return exit_code or INCOMPLETE_EXIT_CODE
        exit_code = exit_code or int(code != 0)
    return exit_code


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--data', type=Path, default=Path('data'), help='holds camvid/ and cityscapes/')
    add('--out', type=Path, default=Path('work_dirs/gpu_suite'), help='for the results')
    add('--time-limit', type=float, metavar='SECONDS', help='exit within this time')
    add('--stages', nargs='+', metavar='PREFIX', help='run only the matching stages')
    add('--seconds', type=float, default=10, help='the length of a training timing')
    add('--jobs', type=int, default=1, help='training timings that start up at once')
    add('--tiny', action='store_true', help='use small inputs, to rehearse on a CPU')
    add(
        '--train',
        nargs=2,
        action='append',
        default=[],
        metavar=('CONFIG', 'DATA_ROOT'),
        help='train this config last. Repeat the flag for several',
    )
    args = parser.parse_args()
    args.data, args.out = args.data.resolve(), args.out.resolve()
    return args


if __name__ == '__main__':
    args = parse_arguments()
    stages = create_stages(args)
    selected = {
        name: arguments
        for name, arguments in stages.items()
        if name.startswith(tuple(args.stages or ['']))
    }
    if not selected:
        sys.exit(f'--stages matches none of: {", ".join(stages)}')
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    sys.exit(run_stages(selected, args.out, args.time_limit))
