import re
import shutil

import numpy as np
import pytest
from dataset_support import FAULTS, build_dataset, create_orientation_tags, save_array
from project_support import IMAGE_SIZE, write_box_dataset
from support import read_image, save_image

from mmseg_ext.datasets.validation.file_statistics import read_mask_statistics
from mmseg_ext.datasets.validation.splits import collect_split_warnings
from mmseg_ext.datasets.validation.validator import get_cached_report, validate_split
from mmseg_ext.errors import IssueCode


@pytest.fixture
def root(tmp_path):
    write_box_dataset(tmp_path / 'images', tmp_path / 'masks')
    return tmp_path


def validate_files(root, split='train', **options):
    index = build_dataset(root, lazy_init=True, **options).discover_samples()
    return validate_split([build_dataset(root, sample_index=index, **options)], split)


def convert_files(directory, convert):
    for path in directory.iterdir():
        save_array(path, convert(read_image(path)))


def test_report_has_statistics_and_no_issues_when_files_are_valid(root):
    dataset = build_dataset(root)
    assert get_cached_report(dataset) is None
    report = validate_split([dataset], 'train')
    assert not report.issues
    assert report.sample_count == len(report.image_paths) == 6
    assert report.pixel_counts == {0: 6 * (40 * 56 - 320), 1: 6 * 320}
    assert get_cached_report(dataset).long_side == 56


@pytest.mark.parametrize('fault', FAULTS.values(), ids=list(FAULTS))
def test_report_names_invalid_file(root, fault):
    fault.apply(root, '1')
    (issue,) = validate_files(root).issues
    assert issue.code == fault.code
    assert issue.path in issue.message
    assert re.search(fault.pattern.format(1), issue.message)


@pytest.mark.parametrize('split', ['train', 'test'])
@pytest.mark.parametrize(
    ('convert', 'reduce_zero_label', 'code', 'remedy'),
    [
        (lambda mask: mask * 255, False, IssueCode.SINGLE_CLASS, '{0: 0, 255: 1}'),
        (lambda mask: mask | 255, False, IssueCode.NO_LABELED_PIXELS, 'class_ids'),
        (lambda mask: mask, True, IssueCode.SINGLE_CLASS, 'reduce_zero_label'),
    ],
)
def test_split_needs_two_classes(root, split, convert, reduce_zero_label, code, remedy):
    convert_files(root / 'masks', convert)
    (issue,) = validate_files(root, split, reduce_zero_label=reduce_zero_label).issues
    assert issue.code == code
    assert remedy in issue.message


def test_report_names_unmapped_color(root):
    convert_files(root / 'masks', lambda mask: mask[..., None] * np.uint8([200, 0, 0]))
    save_image(root / 'masks/1.png', np.full((*IMAGE_SIZE, 3), (1, 2, 3)))
    (issue,) = validate_files(root, class_ids={'#000000': 0, '#c80000': 1}).issues
    assert issue.code == IssueCode.UNKNOWN_LABEL
    assert '1.png contains the color #010203 (1, 2, 3)' in issue.message


def test_12_bit_images_need_a_sufficient_max_value(root):
    convert_files(root / 'images', lambda pixels: pixels[..., 0] * np.uint16(16))
    (issue,) = validate_files(root).issues
    assert issue.code == IssueCode.MISSING_VALUE_RANGE
    assert 'image_max_value to 4095' in issue.message
    issues = validate_files(root, image_max_value=1023).issues
    assert {issue.code for issue in issues} == {IssueCode.VALUE_OUT_OF_RANGE}
    assert not validate_files(root, image_max_value=4095).issues


def test_validation_records_full_16_bit_range(root):
    convert_files(root / 'images', lambda pixels: pixels[..., 0] * np.uint16(257))
    dataset = build_dataset(root)
    assert not validate_split([dataset], 'train').issues
    assert dataset.metainfo['image_max_value'] == 65535


def test_split_warnings_cover_every_category(root):
    (root / 'train.txt').write_text('0\n1')
    (root / 'val.txt').write_text('2')
    shutil.copy(root / 'masks/0.png', root / 'masks/unpaired.png')
    save_image(root / 'masks/2.png', np.full(IMAGE_SIZE, 2))
    path = root / 'images/1.png'
    save_array(path, read_image(path), format='JPEG', exif=create_orientation_tags(3))
    metainfo = dict(classes=('ground', 'box', 'sky'))
    train, val = (
        validate_files(root, split, ann_file=f'{split}.txt', metainfo=metainfo)
        for split in ('train', 'val')
    )
    warnings = collect_split_warnings(train, val, 'val', metainfo['classes'])
    assert {warning.code: warning.path for warning in warnings} == {
        IssueCode.UNTRAINED_CLASS: '',
        IssueCode.UNPAIRED_MASK: str(root / 'masks/unpaired.png'),
        IssueCode.UNLISTED_IMAGE: str(root / 'images/3.png'),
        IssueCode.UNVERIFIED_ORIENTATION: str(path),
    }


def test_mask_statistics_are_exact_at_100_megapixels(tmp_path):
    mask = np.zeros((10_000, 10_000), np.uint8)
    mask[0, :3] = 1
    save_array(path := tmp_path / 'large.png', mask, compress_level=1)
    assert read_mask_statistics(str(path)).counts.tolist() == [10**8 - 3, 3]
