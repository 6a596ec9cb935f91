import numpy as np
import pytest
from support import save_image

from mmseg_ext import InputError
from mmseg_ext.datasets.discovery import discover_samples
from mmseg_ext.datasets.samples import DatasetLayout
from mmseg_ext.errors import IssueCode
from mmseg_ext.io.discovery import FilePattern
from mmseg_ext.io.images import IMAGE_SUFFIXES

NAMES = ['a', 'b', 'c é']


@pytest.fixture
def layout(tmp_path):
    for name, suffix in zip(NAMES, ('.png', '.jpg', '.JPEG'), strict=True):
        save_image(tmp_path / f'images/{name}{suffix}', np.zeros((3, 4, 3)))
        save_image(tmp_path / f'masks/{name}.png', np.zeros((3, 4)))
    pattern = FilePattern(suffixes=IMAGE_SUFFIXES)
    return DatasetLayout(tmp_path / 'images', pattern, tmp_path / 'masks')


def discover_listed(layout, content, **options):
    (path := layout.image_directory.parent / 'list.txt').write_bytes(content)
    return discover_samples(layout, list_files=[path], **options)


def test_discovery_accepts_mixed_suffixes_and_skips_hidden_files(layout):
    save_image(layout.image_directory / '.ipynb_checkpoints/d.png', np.zeros((3, 4)))
    (layout.image_directory / '._b.jpg').write_bytes(b'metadata')
    index = discover_samples(layout)
    assert index.names == NAMES
    assert not index.issues


@pytest.mark.parametrize('require_annotations', [True, False])
def test_discovery_reports_missing_mask(layout, require_annotations):
    (layout.annotation_directory / 'b.png').unlink()
    index = discover_samples(layout, require_annotations=require_annotations)
    assert index.names == ['a', 'c é']
    assert [issue.code for issue in index.issues] == [IssueCode.MISSING_MASK]


def test_discovery_ignores_missing_mask_when_image_is_unlisted(layout):
    (layout.annotation_directory / 'b.png').unlink()
    assert not discover_listed(layout, b'a').issues


def test_discovery_accepts_unannotated_split_only_when_allowed(layout, tmp_path):
    layout = layout._replace(annotation_directory=tmp_path / 'absent')
    index = discover_samples(layout, require_annotations=False)
    assert index.names == NAMES
    assert not index.pairs
    with pytest.raises(InputError, match=r'absent is not a directory.*seg_map_path'):
        discover_samples(layout)


def test_discovery_rejects_missing_or_empty_image_directory(layout, tmp_path):
    layout = layout._replace(image_directory=tmp_path / 'val')
    with pytest.raises(InputError, match=r'val is not a directory.*data_root'):
        discover_samples(layout)
    layout.image_directory.mkdir()
    with pytest.raises(InputError, match=r'no file that ends in \.jpg'):
        discover_samples(layout)


@pytest.mark.parametrize(
    'content',
    [
        pytest.param('\ufeffc é\r\n\r\n a \r\n\r\n'.encode(), id='BOM and CRLF'),
        pytest.param('c é\ra'.encode(), id='CR'),
        pytest.param('"c é",,\na;\n,,\n'.encode(), id='CSV'),
        pytest.param('c é\t\r\na\t\r\n'.encode('utf-16'), id='UTF-16'),
    ],
)
def test_split_list_selects_and_orders_samples(layout, content):
    index = discover_listed(layout, content)
    assert index.names == ['c é', 'a']
    assert index.unlisted_images == (str(layout.image_directory / 'b.jpg'),)
    assert not index.issues


def test_split_list_repeats_samples_only_when_requested(layout):
    assert discover_listed(layout, b'a\nb\na').names == ['a', 'b']
    repeated = discover_listed(layout, b'a\nb\na', keep_repeats=True)
    assert repeated.names == ['a', 'b', 'a']


def test_split_list_reports_line_of_unknown_name(layout):
    (issue,) = discover_listed(layout, b'a\n\nb.jpg\n').issues
    assert issue.code == IssueCode.UNKNOWN_LIST_ENTRY
    assert "list.txt, line 3: there is no image named 'b.jpg'" in issue.message


def test_split_list_must_exist_and_have_names(layout, tmp_path):
    with pytest.raises(InputError, match='is empty'):
        discover_listed(layout, b'\n')
    with pytest.raises(InputError, match=r'absent\.txt.*ann_file'):
        discover_samples(layout, list_files=[tmp_path / 'absent.txt'])
