"""Write a config for a directory of images and a directory of masks."""

import argparse
import dataclasses
import shlex
from pathlib import Path

import torch

from ..autoconfig import InitOptions, InitPlan, create_plan, write_plan
from ..autoconfig.options import OPTION_CHOICES
from ..models.losses.class_weights import compute_class_weights
from .tables import format_class_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--images', required=True, type=Path, metavar='DIR', help="or 'DIR/*/NAME'")
    add('--masks', required=True, type=Path, metavar='DIR', help="or 'DIR/*/NAME'")
    add('--out', required=True, type=Path, metavar='CONFIG.py')

    add = parser.add_argument_group('pairing, if the names are ambiguous').add_argument
    add('--image-suffix', metavar='SUFFIX', help='such as _rgb.jpg')
    add('--mask-prefix', metavar='PREFIX', help='such as mask_')
    add('--mask-suffix', metavar='SUFFIX', help='such as _label.png')

    add = parser.add_argument_group('classes').add_argument
    add('--classes', nargs='+', metavar='NAME', help='the class names, in label order')
    add(
        '--values',
        nargs='+',
        metavar='LABEL',
        help='the value or hex color of each class. 1+2 merges two labels',
    )
    add(
        '--ignore',
        nargs='+',
        default=InitOptions.ignore,
        metavar='LABEL',
        help="the values or colors of unlabeled pixels, or 'others'",
    )
    add(
        '--palette',
        choices=OPTION_CHOICES['palette'],
        help='which are the labels of palette masks',
    )
    add(
        '--image-max-value',
        type=int,
        metavar='N',
        help='the maximum pixel value of 16-bit images, such as 4095',
    )

    add = parser.add_argument_group('split').add_argument
    add(
        '--val-share',
        type=float,
        default=InitOptions.val_share,
        metavar='FRACTION',
        help='the fraction of samples to hold out (default: %(default)s)',
    )
    add('--seed', type=int, default=InitOptions.seed, help='the seed of the split')
    add('--val-images', type=Path, metavar='DIR', help='the images of a val split')
    add('--val-masks', type=Path, metavar='DIR', help='the masks of that split')
    add('--val-list', type=Path, metavar='FILE', help='the names of the val samples')
    add('--train-list', type=Path, metavar='FILE', help='default: all other names')

    add = parser.add_argument_group('input scale').add_argument
    add(
        '--scale',
        choices=OPTION_CHOICES['scale'],
        help='resize if objects scale with the frame (photos), tile if they scale '
        'with the pixel (aerial, microscopy). Default: detected from the files',
    )
    add(
        '--short-side',
        type=int,
        metavar='N',
        help="the working resolution for resize, as an image's shorter edge length",
    )

    add = parser.add_argument_group('training').add_argument
    add(
        '--model',
        choices=OPTION_CHOICES['model'],
        help='default: the model of --from, or else cenet',
    )
    add(
        '--from',
        dest='start_from',
        type=Path,
        metavar='CHECKPOINT',
        help='initialize the weights from a checkpoint or a shipped model',
    )
    add(
        '--device',
        choices=OPTION_CHOICES['device'],
        help='the device to size the schedule for (default: gpu if available)',
    )


def run_command(args: argparse.Namespace) -> None:
    fields = dataclasses.fields(InitOptions)
    options = InitOptions(**{field.name: getattr(args, field.name) for field in fields})
    plan = create_plan(options)
    write_warnings = write_plan(plan)
    _print_dataset(plan)
    _print_training(plan, options.start_from)
    for warning in (*plan.warnings, *write_warnings):
        print(f'Note: {warning}')
    print(f'Wrote {", ".join(map(str, plan.files))}')
    print(f'Next: mmseg-ext train {shlex.quote(str(options.out))}')


def _print_dataset(plan: InitPlan) -> None:
    classes, train, val = plan.labels.metadata.classes, *plan.reports.values()
    example = ' with '.join(Path(path).name for path in plan.scan.pairs[0])
    print(f'Pairs: {len(plan.scan.pairs)}, such as {example}')
    print(
        f'Split: {train.sample_count} to train and {val.sample_count} to validate, '
        f'{plan.split.description}'
    )
    weights = []
    if offset := plan.hyperparameters.class_weight_offset:
        pixel_counts = torch.from_numpy(train.get_class_pixel_counts(len(classes)))
        weights = compute_class_weights(pixel_counts, offset).tolist()
    print(format_class_table(classes, plan.labels.class_ids, plan.reports, weights))
    if plan.image_max_value:
        print(f'Images: 16-bit, in [0, {plan.image_max_value}] (--image-max-value)')
    print(plan.scale.description)


def _print_training(plan: InitPlan, start_from: Path | None) -> None:
    settings = plan.hyperparameters
    print(f'Model: {plan.model}' + (f', from {start_from}' if start_from else ''))
    print(
        f'Schedule, for a {plan.device.upper()}: {settings.iteration_count} iterations '
        f'of {settings.budget.batch_size} crops of '
        f'{settings.crop_size}x{settings.crop_size}'
    )
    if settings.use_rotation:
        print('Augmentation: random rotation, because no class depends on the row')
