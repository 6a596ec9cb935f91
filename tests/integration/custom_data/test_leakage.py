"""No command evaluates a model on its training images, unless that is requested."""

import shutil
from pathlib import Path

import numpy as np
from support import ROOT, read_image, save_image


def test_commands_reject_val_split_equal_to_train(project, baseline_run):
    shutil.copy(project.root / 'custom_train.txt', project.root / 'custom_val.txt')
    assert 'in 4 of its images' in project.run('check', code=1).out
    assert 'in 4 of its images' in project.train(code=1).err
    assert not list(project.work_directory.glob('*.pth'))
    override = '--cfg-options', 'allow_train_overlap=True'
    confusion_matrix = project.compute_confusion_matrix(
        baseline_run.checkpoint, *override
    )
    assert np.array(confusion_matrix, int).sum() == 4 * 40 * 56


def test_test_rejects_renamed_training_images_of_checkpoint(project, baseline_run):
    name = project.read_split_list('train')[0]
    for directory in (project.images, project.masks):
        save_image(directory / 'new.png', read_image(directory / f'{name}.png'))
        (directory / f'{name}.png').unlink()
    (project.root / 'custom_val.txt').write_text(
        '\n'.join([*baseline_run.val_names, 'new'])
    )
    assert 'new.png' in project.run('test', baseline_run.checkpoint, code=1).err


def test_test_rejects_training_images_of_format_1_checkpoint(
    cli, tmp_path, monkeypatch
):
    released = ROOT / 'tests/released/format1'
    monkeypatch.chdir(shutil.copytree(released, tmp_path / 'format1'))
    option = '--cfg-options', 'test_dataloader.dataset.ann_file=shapes_train.txt'
    error = cli('test', 'shapes.py', 'iter_100.pth', *option, code=1).err
    assert 'in 8 of its images' in error
    train, val = Path('shapes_train.txt'), Path('shapes_val.txt')
    names = train.read_text().split()
    train.write_text('\n'.join(names[2:]))
    val.write_text('\n'.join(names[:2]))
    assert 'has changed' in cli('test', 'shapes.py', 'iter_100.pth', code=1).err


def test_repeated_list_entry_counts_twice_only_in_training(project, baseline_run):
    for split in ('train', 'val'):
        path = project.root / f'custom_{split}.txt'
        path.write_text(path.read_text() + path.read_text().split()[0])
    assert (
        project.compute_confusion_matrix(baseline_run.checkpoint)
        == baseline_run.confusion_matrix
    )
    assert 'train: 5 images, val: 2 images' in project.run('check').out
    assert 'with 5 images' in project.train().out
