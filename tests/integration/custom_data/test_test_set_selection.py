"""`test` evaluates the images and masks that the config and `--split` select."""

import shutil

import numpy as np
import pytest
from support import read_image, save_image


def arrange_splits(project, baseline_run, mask_pattern):
    """Move the files to split directories. Test has val's names and inverted masks."""
    for image in list(project.images.iterdir()):
        mask = read_image(project.masks / image.name)
        for split in (
            ('val', 'test') if image.stem in baseline_run.val_names else ('train',)
        ):
            save_image(project.images / split / image.name, read_image(image))
            directory = project.root / mask_pattern.format(split)
            save_image(directory / image.name, 1 - mask if split == 'test' else mask)
        image.unlink()
        (project.masks / image.name).unlink()


def init_with_val_directories(project, mask_pattern):
    val = project.images / 'val', project.root / mask_pattern.format('val')
    project.images = project.images / 'train'
    project.masks = project.root / mask_pattern.format('train')
    project.init(
        '--classes', 'ground', 'box', '--val-images', val[0], '--val-masks', val[1]
    )


@pytest.mark.parametrize('mask_pattern', ['masks_{}', '{}/masks', 'masks/{}'])
def test_split_option_selects_matching_masks(dataset_copy, baseline_run, mask_pattern):
    arrange_splits(dataset_copy, baseline_run, mask_pattern)
    if mask_pattern == 'masks/{}':
        dataset_copy.init('--classes', 'ground', 'box')
    else:
        init_with_val_directories(dataset_copy, mask_pattern)
    assert (
        dataset_copy.compute_confusion_matrix(
            baseline_run.checkpoint, '--split', 'test'
        )
        == baseline_run.confusion_matrix[::-1]
    )
    shutil.rmtree(missing := dataset_copy.root / mask_pattern.format('test'))
    error = dataset_copy.run(
        'test', baseline_run.checkpoint, '--split', 'test', code=1
    ).err
    assert str(missing) in error


def test_split_option_rejects_masks_without_counterpart(dataset_copy, baseline_run):
    arrange_splits(dataset_copy, baseline_run, 'masks_{}')
    init_with_val_directories(dataset_copy, 'masks_{}')
    (dataset_copy.root / 'masks_val').rename(dataset_copy.root / 'held_out')
    dataset_copy.config.write_text(
        dataset_copy.config.read_text().replace('masks_val', 'held_out')
    )
    error = dataset_copy.run(
        'test', baseline_run.checkpoint, '--split', 'test', code=1
    ).err
    assert 'held_out' in error


@pytest.mark.parametrize(
    ('test_section', 'expected_count'),
    [
        ('', 1),
        ('test_dataloader = dict(batch_size=1)', 1),
        ('test_dataloader = None', 1),
        ('test_dataloader = dict(dataset=dict(ann_file={val!r}))', 2),
    ],
)
def test_test_uses_val_split_unless_config_defines_test_set(
    project, baseline_run, test_section, expected_count
):
    (project.root / 'one.txt').write_text(baseline_run.val_names[0])
    (project.root / 'child.py').write_text(
        "_base_ = ['custom.py']\n"
        "val_dataloader = dict(dataset=dict(ann_file='one.txt'))\n"
        + test_section.format(val=str(project.root / 'custom_val.txt'))
    )
    project.config = project.root / 'grandchild.py'
    project.config.write_text("_base_ = ['child.py']\n")
    confusion_matrix = project.compute_confusion_matrix(baseline_run.checkpoint)
    assert np.array(confusion_matrix, int).sum() == expected_count * 40 * 56


def test_test_prints_evaluated_directories(project, baseline_run):
    output = project.run('test', baseline_run.checkpoint).out
    assert f'images in {project.images}, masks in {project.masks}' in output
