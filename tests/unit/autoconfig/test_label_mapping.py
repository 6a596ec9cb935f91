from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from project_support import IMAGE_SIZE
from support import read_image, save_image

from mmseg_ext import InputError
from mmseg_ext.autoconfig.dataset_scan import scan_dataset
from mmseg_ext.autoconfig.label_mapping import choose_labels


def scan_labels(options):
    return choose_labels(scan_dataset(options).label_statistics, options)


def set_pixels(path, value, count):
    mask = read_image(path)
    mask.ravel()[:count] = value
    save_image(path, mask)


def test_labels_ignore_outlier_in_binary_masks(options):
    for path in options.masks.iterdir():
        save_image(path, read_image(path) * 255)
    set_pixels(options.masks / '4.png', 3, count=3)
    labels = scan_labels(options)
    assert labels.class_ids == {0: 0, 255: 1, 3: 255}
    assert f'3 is on 3 pixels, in {options.masks}/4.png' in labels.warnings[0]


def test_labels_reject_rare_label(options):
    set_pixels(options.masks / '2.png', 7, count=2)
    with pytest.raises(InputError, match=r'masks/2\.png.*--ignore 7'):
        scan_labels(options)


@pytest.mark.parametrize(
    ('changes', 'expected'),
    [
        (dict(ignore=['7']), {0: 0, 1: 1, 7: 255}),
        (dict(values=['0', '7+1']), {0: 0, 7: 1, 1: 1}),
        (dict(values=['1', '0'], ignore=['others']), {1: 0, 0: 1, 'others': 255}),
        (dict(classes=['a', 'b', 'c']), {0: 0, 1: 1, 7: 2}),
    ],
)
def test_labels_follow_options_for_rare_label(options, changes, expected):
    set_pixels(options.masks / '2.png', 7, count=2)
    assert scan_labels(replace(options, **changes)).class_ids == expected


def test_labels_ignore_255_among_class_ids(options):
    set_pixels(options.masks / '2.png', 255, count=100)
    labels = scan_labels(options)
    assert labels.class_ids == {0: 0, 1: 1, 255: 255}
    assert len(labels.warnings) == 1


def test_labels_reject_mixed_foreground_values(options):
    path = options.masks / '2.png'
    save_image(path, read_image(path) * 255)
    with pytest.raises(InputError, match=r'--values 0 1\+255'):
        scan_labels(options)


def test_labels_merge_8_bit_and_16_bit_foreground(options):
    for path in options.masks.iterdir():
        foreground = np.uint16(65535) if path.stem == '2' else np.uint8(255)
        Image.fromarray(read_image(path).astype(bool) * foreground).save(path)
    with pytest.raises(InputError, match=r'--values 0 255\+65535'):
        scan_labels(options)
    labels = scan_labels(replace(options, values=['0', '255+65535']))
    assert labels.class_ids == {0: 0, 255: 1, 65535: 1}


@pytest.mark.parametrize(
    ('create_labels', 'expected'),
    [
        (lambda _: [0] * 900 + [255] * 900 + list(range(5, 250, 5)), 'smoothing'),
        (lambda n: [0] * 900 + [10 * n + i for i in range(1, 7)] * 100, 'instance ids'),
    ],
)
def test_labels_reject_masks_without_classes(options, create_labels, expected):
    for path in options.masks.iterdir():
        save_image(path, np.resize(create_labels(int(path.stem)), IMAGE_SIZE))
    with pytest.raises(InputError, match=expected):
        scan_labels(options)


def test_labels_use_threshold_from_values(options):
    for path in options.masks.iterdir():
        save_image(path, np.resize([0] * 900 + list(range(5, 256, 5)), IMAGE_SIZE))
    with pytest.raises(InputError, match="--values '<128' '>=128'"):
        scan_labels(options)
    labels = scan_labels(replace(options, values=('<100', '>=100')))
    assert labels.class_ids == {'<100': 0, '>=100': 1}
