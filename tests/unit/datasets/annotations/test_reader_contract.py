"""The contract of `AnnotationReader`, for every registered format."""

import pickle
import re
from types import SimpleNamespace

import numpy as np
import pytest
from dataset_support import POLYGON_READER, build_dataset, write_polygons
from support import save_image

from mmseg_ext import InputError
from mmseg_ext.datasets.annotations import (
    ANNOTATION_READERS,
    AnnotationReader,
    create_annotation_reader,
)
from mmseg_ext.datasets.discovery import discover_samples
from mmseg_ext.datasets.loading.cache_builder import build_cache
from mmseg_ext.datasets.samples import DatasetLayout
from mmseg_ext.datasets.validation.fingerprint import compute_dataset_fingerprint
from mmseg_ext.datasets.validation.splits import check_inferred_classes
from mmseg_ext.datasets.validation.validator import validate_split
from mmseg_ext.errors import IssueCode
from mmseg_ext.io.discovery import FilePattern

CLASSES = ('background', 'cat', 'dog')
MASK = np.zeros((12, 16), np.uint8)
MASK[2:6, 3:9], MASK[7:10, 10:15] = 1, 2


def write_mask_file(stem, mask):
    save_image(path := stem.with_suffix('.png'), mask)
    return path


#: For each format, a function that writes a mask and returns the annotation's path.
WRITERS = {
    'mask_files': write_mask_file,
    'polygons': lambda stem, m: write_polygons(stem.with_suffix('.json'), m, CLASSES),
}


@pytest.fixture(autouse=True)
def _register_polygon_reader(monkeypatch):
    monkeypatch.setitem(ANNOTATION_READERS, 'polygons', POLYGON_READER)


def create_split(root, annotation_format):
    write = WRITERS[annotation_format]
    for name in 'ab':
        save_image(root / f'images/{name}.png', np.full((*MASK.shape, 3), ord(name)))
    options = dict(annotation_format=annotation_format, metainfo=dict(classes=CLASSES))
    return SimpleNamespace(
        root=root,
        format=annotation_format,
        reader=create_annotation_reader(annotation_format),
        layout=DatasetLayout(
            root / 'images', FilePattern('', ('.png',)), root / 'masks'
        ),
        paths=[write(root / 'masks' / name, MASK) for name in 'ab'],
        rewrite_first=lambda mask: write(root / 'masks/a', mask),
        build=lambda **overrides: build_dataset(root, **options | overrides),
    )


@pytest.fixture(params=[*ANNOTATION_READERS, 'polygons'])
def split(request, tmp_path):
    """Two samples, 'a' and 'b', annotated with `MASK`."""
    return create_split(tmp_path, request.param)


@pytest.fixture
def polygon_split(tmp_path):
    return create_split(tmp_path, 'polygons')


def test_reader_implements_protocol_after_pickling(split):
    assert isinstance(pickle.loads(pickle.dumps(split.reader)), AnnotationReader)


def test_list_samples_pairs_images_with_annotations(split):
    index = split.reader.list_samples(split.layout)
    assert index.pairs == {
        name: (str(split.root / f'images/{name}.png'), str(path))
        for name, path in zip('ab', split.paths, strict=True)
    }
    assert not index.issues


def test_discovery_reports_unpaired_files(split):
    (split.root / 'images/b.png').rename(image_path := split.root / 'images/c.png')
    index = discover_samples(split.layout, annotation_format=split.format)
    assert index.names == ['a']
    assert index.unpaired_annotations == (str(split.paths[1]),)
    assert [issue[:2] for issue in index.issues] == [
        (str(image_path), IssueCode.MISSING_MASK)
    ]


def test_read_class_names_returns_classes_or_none(split):
    names = split.reader.read_class_names([str(path) for path in split.paths])
    assert names is None or tuple(names) == CLASSES


def test_read_mask_returns_labels(split):
    image_path = str(split.root / 'images/a.png')
    mask = split.reader.read_mask(str(split.paths[0]), image_path, CLASSES)
    np.testing.assert_array_equal(mask.values, MASK)


def test_validation_counts_class_pixels(split):
    report = validate_split([split.build()], 'train')
    assert not report.issues
    assert report.get_class_pixel_counts(3).tolist() == [306, 48, 30]


def test_corrupt_annotation_is_reported_by_path(split):
    split.paths[0].write_bytes(b'corrupt')
    dataset = split.build()
    (issue,) = validate_split([dataset], 'train').issues
    assert issue[:2] == (str(split.paths[0]), IssueCode.UNREADABLE_MASK)
    with pytest.raises(InputError, match=re.escape(issue.path)):
        dataset[0]


def test_warm_cache_does_not_call_reader(split, monkeypatch):
    build_cache(split.build())
    monkeypatch.setattr(type(split.reader), 'read_mask', None)
    build_cache(dataset := split.build())
    assert not validate_split([dataset], 'train').issues
    restored = pickle.loads(pickle.dumps(dataset))
    np.testing.assert_array_equal(restored[0]['gt_seg_map'], MASK)


def test_cache_and_fingerprint_follow_edited_annotation(split):
    build_cache(dataset := split.build())
    before = compute_dataset_fingerprint(dataset)
    assert compute_dataset_fingerprint(split.build()) == before
    split.rewrite_first(edited := np.where(MASK == 2, 0, MASK))
    np.testing.assert_array_equal(dataset[0]['gt_seg_map'], edited)
    after = compute_dataset_fingerprint(split.build())
    assert after['masks_digest'] != before['masks_digest']


def test_class_ids_remap_labels(split):
    dataset = split.build(class_ids={0: 0, 1: 1, 2: 255})
    expected = np.where(MASK == 2, 255, MASK)
    np.testing.assert_array_equal(dataset[0]['gt_seg_map'], expected)


def test_cache_follows_class_order_when_classes_are_named(polygon_split):
    build_cache(polygon_split.build())
    dataset = polygon_split.build(metainfo=dict(classes=('background', 'dog', 'cat')))
    build_cache(dataset)
    np.testing.assert_array_equal(dataset[0]['gt_seg_map'], np.array([0, 2, 1])[MASK])


def test_dataset_reads_classes_when_config_has_none(polygon_split):
    metainfo = polygon_split.build(metainfo=None, test_mode=True).metainfo
    assert metainfo['classes'] == CLASSES
    assert len(metainfo['palette']) == len(CLASSES)


def test_dataset_names_annotation_when_classes_are_unreadable(polygon_split):
    polygon_split.paths[1].write_bytes(b'corrupt')
    with pytest.raises(InputError, match=r'b\.json'):
        polygon_split.build(metainfo=None)


def test_inferred_classes_must_match_across_splits(polygon_split):
    polygon_split.rewrite_first(np.where(MASK == 1, 0, MASK))
    datasets = [polygon_split.build(metainfo=None)]
    (polygon_split.root / 'val.txt').write_text('a')
    datasets.append(polygon_split.build(metainfo=None, ann_file='val.txt'))
    (issue,) = check_inferred_classes(datasets)
    assert issue.code == IssueCode.CLASS_MISMATCH


def test_annotations_can_be_in_image_directory(polygon_split):
    for path in polygon_split.paths:
        path.rename(polygon_split.root / 'images' / path.name)
    dataset = polygon_split.build(masks='images')
    np.testing.assert_array_equal(dataset[1]['gt_seg_map'], MASK)


def test_registry_suggests_format_when_misspelled():
    with pytest.raises(InputError, match="Did you mean 'mask_files'"):
        create_annotation_reader('mask_file')
