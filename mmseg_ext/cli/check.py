"""Report every issue in a config's datasets, and draw some training samples."""

import argparse
from pathlib import Path

from ..engine.dataset_check import check_datasets
from ..errors import InputError
from .arguments import add_data_arguments, load_config
from .tables import format_class_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, 'samples.png')


def run_command(args: argparse.Namespace) -> None:
    cfg = load_config(args)
    result = check_datasets(cfg, Path(cfg.work_dir, 'samples.png'))
    if reports := result.reports:
        counts = [f'{split}: {reports[split].sample_count} images' for split in reports]
        print(', '.join(counts))
        print(format_class_table(result.classes, result.class_ids, reports))
    if result.sample_grid_path:
        print(f'Wrote {result.sample_grid_path}: check that masks align with images')
    for warning in result.warnings:
        print(f'Warning: {warning.message}')
    for error in result.errors:
        print(f'Error: {error.message}')
    if error_count := len(result.errors):
        noun = 'error' if error_count == 1 else 'errors'
        raise InputError(f'The data has {error_count} {noun}, listed above.')
    print('No errors, but see the warnings above.' if result.warnings else 'No errors.')
