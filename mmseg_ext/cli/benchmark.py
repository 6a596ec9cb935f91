"""Compare the size, latency, throughput and memory of models."""

import argparse
import json

from ..analysis.benchmark import (
    BENCHMARK_MODES,
    create_benchmark_cases,
    describe_environment,
    format_benchmark_table,
    run_benchmark,
)
from ..runtime.devices import resolve_device
from .models import add_device_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'models',
        nargs='+',
        metavar='MODEL',
        help='checkpoints, shipped models, exported files, or configs (mmseg::NAME)',
    )
    parser.add_argument(
        '--size', type=int, nargs=2, default=(512, 1024), metavar=('H', 'W')
    )
    parser.add_argument(
        '--ways',
        dest='modes',
        nargs='+',
        choices=BENCHMARK_MODES,
        default=['stock', 'tuned'],
        help='inference_model, and Predictor without and with compilation',
    )
    parser.add_argument(
        '--calls', type=int, default=30, help='the number of timed calls per row'
    )
    add_device_argument(parser)
    parser.add_argument(
        '--json', action='store_true', help='print JSON instead of a table'
    )


def run_command(args: argparse.Namespace) -> None:
    device, size = resolve_device(args.device), (args.size[0], args.size[1])
    cases = create_benchmark_cases(args.models, args.modes)
    if not args.json:
        environment = describe_environment(device, size)
        print(f'{environment}. Tuning takes up to a minute per model.', flush=True)
    results = run_benchmark(cases, size, device, args.calls)
    if args.json:
        rows = [
            dict(model=case.model, way=case.mode, **result._asdict())
            for case, result in results.items()
        ]
        print(json.dumps(rows, indent=2))
    else:
        print(format_benchmark_table(results))
