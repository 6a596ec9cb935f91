import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from project_support import IMAGE_SIZE
from support import save_image

from mmseg_ext import InputError
from mmseg_ext.autoconfig import create_plan, write_plan
from mmseg_ext.errors import DatasetError, IssueCode


def test_plan_writes_no_file(options, tmp_path):
    plan = create_plan(options)
    assert {path.name for path in plan.files} == {
        'custom.py',
        'custom_train.txt',
        'custom_val.txt',
    }
    assert not list(tmp_path.glob('custom*'))
    assert not plan.split.history.path.exists()


@pytest.mark.parametrize('name', ['custom.py', 'custom_val.txt'])
def test_plan_does_not_overwrite_existing_file(options, tmp_path, name):
    (tmp_path / name).write_text('existing')
    with pytest.raises(InputError, match=name):
        write_plan(create_plan(options))
    assert [path.read_text() for path in tmp_path.glob('custom*')] == ['existing']


def test_plan_requires_suffix_when_images_have_two_masks(options):
    for path in list(options.masks.iterdir()):
        shutil.copy(path, path.with_stem(f'{path.stem}_instances'))
        path.rename(path.with_stem(f'{path.stem}_classes'))
    with pytest.raises(InputError, match='--mask-suffix'):
        create_plan(options)
    plan = create_plan(replace(options, mask_suffix='_classes'))
    assert plan.scan.pairs[0][1] == str(options.masks / '0_classes.png')


def test_plan_reports_all_invalid_files(options):
    (options.masks / '1.png').unlink()
    (options.images / '2.png').write_bytes(b'')
    Image.open(options.masks / '3.png').save(options.masks / '3.jpg')
    (options.masks / '3.png').unlink()
    with pytest.raises(DatasetError) as error:
        create_plan(options)
    assert {(Path(i.path).name, i.code) for i in error.value.issues} == {
        ('1.png', IssueCode.MISSING_MASK),
        ('2.png', IssueCode.UNREADABLE_IMAGE),
        ('3.jpg', IssueCode.UNREADABLE_MASK),
    }


@pytest.mark.parametrize(('axis', 'expected'), [(0, False), (1, True)])
def test_plan_rotates_crops_unless_class_depends_on_row(options, axis, expected):
    for path in options.masks.iterdir():
        save_image(path, np.indices(IMAGE_SIZE)[axis] < 15)
    assert create_plan(options).hyperparameters.use_rotation == expected


def test_plan_uses_model_of_checkpoint(options):
    assert create_plan(replace(options, start_from='enet-camvid')).model == 'enet'


def test_plan_rejects_checkpoint_of_different_model(options):
    with pytest.raises(InputError, match='not a checkpoint of cenet'):
        create_plan(replace(options, start_from='enet-camvid', model='cenet'))


def test_plan_omits_test_directory_without_masks(options):
    splits = ['train', 'train', 'train', 'val', 'val']
    for index, image in enumerate(sorted(options.images.iterdir())):
        split = splits[index] if index < len(splits) else 'test'
        for directory in (options.images, options.masks):
            (directory / split).mkdir(exist_ok=True)
            (directory / image.name).rename(directory / split / image.name)
    shutil.rmtree(options.masks / 'test')
    lists = {
        path.name: text.split() for path, text in create_plan(options).files.items()
    }
    assert [len(lists[f'custom_{name}.txt']) for name in ('train', 'val')] == [3, 2]
