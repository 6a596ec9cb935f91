"""Invalid data stops a run before its first step, and `check` reports all of it."""

import re
import shutil
from collections import Counter

import pytest
from dataset_support import FAULTS, save_array
from project_support import SAMPLE_COUNT
from support import read_image

from mmseg_ext.config.loading import load_run_config
from mmseg_ext.datasets.annotations import mask_files
from mmseg_ext.datasets.transforms import loading
from mmseg_ext.datasets.validation import file_statistics
from mmseg_ext.engine.dataset_check import check_datasets
from mmseg_ext.errors import IssueCode


def assert_training_fails(project, pattern, *overrides):
    result = project.train(*overrides, code=1)
    assert re.search(pattern, result.err)
    assert 'Iter(' not in result.out
    return result.err


def check_project(project):
    return check_datasets(load_run_config(str(project.config)))


@pytest.mark.parametrize(
    'name', ['label out of range', 'truncated PNG', 'missing mask']
)
def test_train_and_test_raise_same_error(project, baseline_run, name):
    fault, sample_name = FAULTS[name], baseline_run.val_names[0]
    fault.apply(project.root, sample_name)
    message = assert_training_fails(project, fault.pattern.format(sample_name))
    assert project.run('test', baseline_run.checkpoint, code=1).err == message


def test_check_reports_every_fault(project):
    faults = dict(enumerate(FAULTS.values(), start=SAMPLE_COUNT))
    for index in faults:
        for directory in (project.images, project.masks):
            shutil.copy(directory / '0.png', directory / f'{index}.png')
    train_names = [*project.read_split_list('train'), *map(str, faults)]
    (project.root / 'custom_train.txt').write_text('\n'.join(train_names))
    for index, fault in faults.items():
        fault.apply(project.root, index)
    codes = Counter(issue.code for issue in check_project(project).errors)
    assert codes >= Counter(fault.code for fault in faults.values())
    output = project.run('check', code=1).out
    for index, fault in faults.items():
        assert re.search(fault.pattern.format(index), output)
    assert (project.work_directory / 'samples.png').is_file()


@pytest.mark.parametrize(
    ('override', 'pattern'),
    [
        ('train_dataloader.dataset.data_root=absent', 'absent/images is not a dir'),
        ('model.decode_head.num_classes=3', 'num_classes.*3'),
        ('model.decode_head.loss_decode.0.class_weight=[1,2,3]', 'class_weight.*3'),
    ],
)
def test_train_rejects_invalid_setting(project, override, pattern):
    assert_training_fails(project, pattern, override)


def test_check_and_train_reject_reencoded_training_image(project):
    result = check_project(project)
    assert not result.errors
    assert not result.warnings
    train_name, val_name = (project.read_split_list(s)[0] for s in ('train', 'val'))
    pixels = read_image(project.images / f'{train_name}.png')
    save_array(project.images / f'{val_name}.png', pixels, compress_level=0)
    (issue,) = check_project(project).errors
    assert issue.code == IssueCode.SPLIT_OVERLAP
    pattern = rf'{val_name}\.png \(a duplicate of .*/{train_name}\.png'
    assert_training_fails(project, pattern)


def test_validation_and_cache_decode_each_file_once(project, monkeypatch):
    decoded_paths = []

    def record_calls(module, name):
        decode = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda path: decoded_paths.append(path) or decode(path)
        )

    record_calls(file_statistics, 'decode_image')
    record_calls(loading, 'decode_image')
    record_calls(mask_files, 'decode_mask')
    project.train()
    project.train()
    assert len(decoded_paths) == len(set(decoded_paths)) == 2 * SAMPLE_COUNT


def test_train_and_check_reject_pipeline_without_packing(project):
    with project.config.open('a') as file:
        file.write("val_dataloader['dataset']['pipeline'] = _base_.test_pipeline[:2]\n")
    assert_training_fails(project, "val dataset's pipeline must end with a packing")
    assert IssueCode.INVALID_CONFIG in [e.code for e in check_project(project).errors]
