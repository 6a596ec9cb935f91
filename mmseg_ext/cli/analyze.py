"""Analyze a model's receptive field or attention, or a dataset's class layout."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path

from matplotlib.figure import Figure
from mmseg.models import BaseSegmentor

from ..analysis import (
    analyze_attention,
    analyze_dilations,
    analyze_height,
    analyze_receptive_field,
    figures,
)
from ..analysis.effective_field import DEFAULT_IMAGE_COUNT
from ..analysis.outputs import plan_outputs, save_analysis
from ..inference.model_source import ModelFormat, resolve_model_source
from .arguments import add_data_root_argument, add_model_arguments, read_config
from .models import add_checkpoint_arguments, add_resize_arguments, select_sample_images

_MODEL_HELP = 'a checkpoint, a shipped model, or a config, which gets random weights'

_Outputs = tuple[Mapping[str, object], Figure]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest='analysis', required=True)

    def add_subcommand(
        name: str, handler: Callable[[argparse.Namespace], _Outputs], summary: str
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        subparser.add_argument(
            '--out',
            type=Path,
            default=Path('work_dirs/analysis'),
            metavar='DIR',
            help=f'the directory for {name}.png and {name}.json (default: %(default)s)',
        )
        return subparser

    field = add_subcommand(
        'receptive-field',
        _run_receptive_field,
        'compute the theoretical and the effective receptive field',
    )
    add_checkpoint_arguments(field, _MODEL_HELP)
    field.add_argument(
        '--size',
        type=int,
        nargs=2,
        default=(360, 480),
        metavar=('H', 'W'),
        help='the input size for the gradient (default: 360 480)',
    )
    field.add_argument(
        '--images',
        type=Path,
        metavar='DIR',
        help='representative images (default: noise)',
    )
    hdc = add_subcommand(
        'hdc', _run_hdc, 'check sequential dilated convolutions for gridding artifacts'
    )
    hdc.add_argument('dilations', type=int, nargs='+', metavar='DILATION')
    hdc.add_argument('--kernel-size', type=int, default=3, metavar='K')
    height = add_subcommand(
        'height', _run_height, 'measure class entropy by row, to see if HANet may help'
    )
    add_model_arguments(height)
    add_data_root_argument(height)
    height.add_argument('--split', choices=['train', 'val', 'test'], default='train')
    height.add_argument(
        '--parts',
        dest='region_count',
        type=int,
        default=3,
        metavar='N',
        help='the number of regions along each axis (default: %(default)s)',
    )
    attention = add_subcommand(
        'attention', _run_attention, 'plot the SAM, CBAM and height gate factors'
    )
    add_checkpoint_arguments(attention, _MODEL_HELP)
    attention.add_argument('image')
    add_resize_arguments(attention)


def run_command(args: argparse.Namespace) -> None:
    paths = plan_outputs(args.out, args.analysis)
    report, figure = args.handler(args)
    save_analysis(report, figure, paths)
    print(f'Wrote {paths.figure} and {paths.report}')


def _load_model(args: argparse.Namespace) -> BaseSegmentor:
    source = resolve_model_source(
        args.model,
        config=args.config,
        allow_imports=args.allow_imports,
        accept_config=True,
    )
    model = source.load_segmentor()
    if source.format is ModelFormat.CONFIG:
        print(f'Note: {args.model} is a config, so the model has random weights')
    return model


def _run_receptive_field(args: argparse.Namespace) -> _Outputs:
    height, width = args.size
    images = select_sample_images(args.images, DEFAULT_IMAGE_COUNT)
    analysis = analyze_receptive_field(_load_model(args), (height, width), images)
    report = analysis.report
    print(f'Theoretical receptive field: {report["height"]}x{report["width"]} pixels')
    for percentage, size in report['effective_sides'].items():
        print(f'{percentage}% of the gradient lies within {size}x{size} pixels')
    if report['reaches_the_edge']:
        print(
            f'The gradient reaches the edges of the {height}x{width} image, so a '
            'larger --size would give a larger effective field.'
        )
    return report, figures.plot_receptive_field(analysis)


def _run_hdc(args: argparse.Namespace) -> _Outputs:
    report = analyze_dilations(args.dilations, args.kernel_size)
    descriptions = dict(
        no_common_factor='The dilations of each run have no common factor',
        sawtooth='The dilations form a sawtooth pattern',
        max_distance=f'Each M2 in {report["max_distances"]} is at most '
        f'{args.kernel_size}',
    )
    print(f'Increasing runs: {", ".join(map(str, report["runs"]))}')
    for rule, description in descriptions.items():
        print(f'{description}: {"yes" if report["rules"][rule] else "NO"}')
    print(
        f'The convolutions read {report["share_read"]:.1%} of their '
        f'{report["field"]}x{report["field"]} receptive field'
    )
    return report, figures.plot_hdc(report)


def _run_height(args: argparse.Namespace) -> _Outputs:
    analysis = analyze_height(read_config(args), args.split, args.region_count)
    report = analysis.report
    print(f'Class entropy of {report["images"]} images: {report["entropy"]:.2f} nats')
    for name, axis in (('height', report['by_height']), ('width', report['by_width'])):
        entropies = ', '.join(f'{entropy:.2f}' for entropy in axis['entropies'])
        print(
            f'By {name}: {entropies} (mean {axis["mean_entropy"]:.2f}), with '
            f'{axis["information"]:.2f} nats of mutual information'
        )
    print(
        'Height predicts the class, so height gates may help.'
        if report['height_is_telling']
        else 'Height is uninformative, or comparable to width. Gates may not help.'
    )
    return report, figures.plot_height_entropy(analysis)


def _run_attention(args: argparse.Namespace) -> _Outputs:
    analysis = analyze_attention(_load_model(args), args.image, resize=args.resize)
    for module_name, type_name, factors in analysis.maps:
        print(f'{type_name} {module_name}: {factors.min():.2f} to {factors.max():.2f}')
    return analysis.report, figures.plot_attention(analysis)
