"""Train each row of a table on CamVid through tools/train.py, and print the table.

Each score is that of the last checkpoint. Rerun the script to resume: a completed run
is reused until its config changes.
"""

import argparse
import hashlib
import json
import re
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from camvid_variants import TABLES, hold_out_sequence
from mmengine.config import Config

from mmseg_ext.analysis.benchmark import BenchmarkCase, run_benchmark
from mmseg_ext.io.outputs import write_atomically

TOOLS_DIRECTORY = Path(__file__).resolve().parents[1] / 'tools'


def write_run_config(args, name, create_config, seed):
    """Write a run's config to a directory that is named after its hash."""
    cfg = create_config()
    cfg.randomness.seed = seed
    cfg.train_cfg.max_iters = round(cfg.train_cfg.max_iters * args.length)
    if args.teacher:
        teacher = dict(type='DistillationHook', teacher=args.teacher)
        cfg.custom_hooks = [*cfg.get('custom_hooks', ()), teacher]
    if 'held_out' in cfg:
        hold_out_sequence(cfg, args.data_root)
    digest = hashlib.sha256(repr(cfg.to_dict()).encode()).hexdigest()[:8]
    run_name = re.sub(r'\W+', '-', f'{name} {seed} {digest}'.lower())
    path = args.work_dir / run_name / 'config.py'
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path, '.py') as temporary:
            cfg.dump(temporary)
    return path, 'held_out' in cfg


def train_and_evaluate(args, config, has_held_out):
    """Return the mIoU of the run by split, from `result.json` if it exists."""
    run_directory = config.parent

    def run_tool(tool, *arguments):
        command = [
            sys.executable,
            TOOLS_DIRECTORY / tool,
            config,
            '--work-dir',
            run_directory,
        ]
        command += ['--data-root', args.data_root, *arguments]
        process = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        matches = re.findall(r'mIoU: ([\d.]+)', process.stdout)
        return float(matches[-1]) if matches else None

    if not (result_path := run_directory / 'result.json').exists():
        scores = dict(val=run_tool('train.py', '--resume'))
        checkpoint = (run_directory / 'last_checkpoint').read_text()
        # After a SIGTERM the run exits with status 0 although it is incomplete.
        if not checkpoint.endswith(
            f'_{Config.fromfile(config).train_cfg.max_iters}.pth'
        ):
            sys.exit(f'{run_directory} was interrupted. Rerun this script.')
        # A run that was stopped during its last validation has no score yet.
        if scores['val'] is None:
            loader = 'test_dataloader.dataset'
            scores['val'] = run_tool(
                *('test.py', checkpoint, '--cfg-options', f'{loader}.indices=None'),
                f'{loader}.data_prefix.img_path=val',
                f'{loader}.data_prefix.seg_map_path=valannot',
            )
        if has_held_out:
            scores['held out'] = run_tool('test.py', checkpoint)
        with write_atomically(result_path) as temporary:
            temporary.write_text(json.dumps(scores))
        print(f'{run_directory.name}: {scores}', file=sys.stderr)
    return json.loads(result_path.read_text())


def format_mean_and_deviation(values):
    deviation = f' ± {statistics.stdev(values):.1f}' if len(values) > 1 else ''
    return f'{statistics.mean(values):.1f}{deviation}'


def add_costs(rows, configs):
    """Benchmark all rows together after training, so that latencies are comparable."""
    cases = {name: BenchmarkCase(str(configs[name]), 'eager') for name in rows}
    timings = run_benchmark(list(cases.values()), (360, 480))
    for name, case in cases.items():
        timing = timings[case]
        rows[name].update(
            parameters=timing.parameters, macs=timing.macs, ms=timing.median_ms
        )


def print_table(rows):
    columns = {
        'val': ('Val mIoU', format_mean_and_deviation),
        'held out': ('Held-out mIoU', format_mean_and_deviation),
        'parameters': ('Parameters', lambda count: f'{count / 1e6:.2f}M'),
        'macs': ('GMAC', lambda count: f'{count / 1e9:.2f}'),
        'ms': ('ms', '{:.1f}'.format),
    }
    keys = [key for key in columns if key in next(iter(rows.values()))]
    print('| |', ' | '.join(columns[key][0] for key in keys), '|')
    print('|---' * (len(keys) + 1) + '|')
    for name, row in rows.items():
        print(f'| {name} |', ' | '.join(columns[k][1](row[k]) for k in keys), '|')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('table', choices=TABLES)
    parser.add_argument('--rows', nargs='+', metavar='NAME', help='default: all')
    parser.add_argument('--data-root', default='data/camvid')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/ablation'))
    parser.add_argument('--seeds', type=int, default=3)
    parser.add_argument(
        '--length', type=float, default=1, help='a multiplier for max_iters'
    )
    parser.add_argument(
        '--teacher', metavar='CHECKPOINT', help='the distillation teacher'
    )
    parser.add_argument(
        '--jobs', type=int, default=1, help='the number of concurrent runs'
    )
    parser.add_argument(
        '--no-costs', action='store_true', help='skip the latency benchmark'
    )
    args = parser.parse_args()
    table = TABLES[args.table]
    if unknown := set(args.rows or ()) - set(table):
        parser.error(f'--rows must be among {list(table)}, got {sorted(unknown)}')
    runs = [
        (name, write_run_config(args, name, table[name], seed))
        for seed in range(args.seeds)
        for name in args.rows or table
    ]
    rows = {name: {} for name, _ in runs}
    with ThreadPoolExecutor(args.jobs) as pool:
        results = pool.map(lambda run: train_and_evaluate(args, *run[1]), runs)
        for (name, _), scores in zip(runs, results, strict=True):
            for key, value in scores.items():
                rows[name].setdefault(key, []).append(value)
    if args.table in ('models', 'options') and not args.no_costs:
        add_costs(rows, {name: config for name, (config, _) in runs})
    # A subset of the rows must not replace the complete table, which the chart reads.
    if not args.rows:
        (args.work_dir / f'{args.table}.json').write_text(json.dumps(rows, indent=1))
    print_table(rows)


if __name__ == '__main__':
    main()
