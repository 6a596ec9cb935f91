import errno
import io

import numpy as np
import pytest
from output_support import limit_file_size, read_tree
from PIL import Image, PngImagePlugin

from mmseg_ext import InputError
from mmseg_ext.io.image_writing import save_overlay, save_png
from mmseg_ext.io.outputs import assign_output_names, create_files, stage_output
from mmseg_ext.io.provenance import Provenance, read_provenance

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def save_array(pixels, path, source):
    with stage_output(path, source) as temporary, temporary.open('wb') as file:
        np.save(file, pixels)


WRITERS = {'.png': save_png, '.jpg': save_overlay, '.npy': save_array}


@pytest.fixture(params=WRITERS)
def result_path(request, tmp_path):
    path = tmp_path / f'result{request.param}'
    write_result(path, 'a.png')
    return path


def write_result(path, source):
    WRITERS[path.suffix](PIXELS, path, source)


def test_output_replaces_only_result_of_same_source(result_path):
    write_result(result_path, 'a.png')
    expected = read_tree(result_path.parent)
    with pytest.raises(InputError, match=r'other than b\.png'):
        write_result(result_path, 'b.png')
    assert read_tree(result_path.parent) == expected


def test_output_keeps_edited_result(result_path):
    if result_path.suffix == '.npy':
        np.load(result_path, mmap_mode='r+')[0] = 0
    else:
        # Image editors preserve the metadata.
        with Image.open(result_path) as image:
            info = PngImagePlugin.PngInfo()
            info.add_text('Software', image.info.get('Software', ''))
            image.rotate(180).save(result_path, pnginfo=info)
    expected = read_tree(result_path.parent)
    assert read_provenance(result_path) is Provenance.MODIFIED
    with pytest.raises(InputError, match='was modified'):
        write_result(result_path, 'a.png')
    assert read_tree(result_path.parent) == expected


def test_output_keeps_earlier_result_when_write_fails(result_path):
    expected = read_tree(result_path.parent)
    with limit_file_size(500), pytest.raises(OSError):
        write_result(result_path, 'a.png')
    assert read_tree(result_path.parent) == expected


def test_output_replaces_format_1_results(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add_text('Software', b'mmseg_ext')
    Image.new('P', (2, 2)).save(tmp_path / 'x.png', pnginfo=info)
    Image.new('RGB', (2, 2)).save(tmp_path / 'x.jpg', comment=b'mmseg_ext')
    np.save(buffer := io.BytesIO(), [1])
    (tmp_path / 'x.npy').write_bytes(buffer.getvalue() + b'\0\0\0\x11freemmseg_ext')
    for suffix in WRITERS:
        write_result(path := tmp_path / f'x{suffix}', 'a.png')
        assert read_provenance(path, 'b.png') is Provenance.OTHER_SOURCE


def test_create_files_rolls_back_when_write_fails(tmp_path):
    contents = {tmp_path / 'small': b'1', tmp_path / 'large': bytes(1000)}
    with limit_file_size(500), pytest.raises(OSError) as error:
        create_files(contents)
    assert error.value.errno == errno.EFBIG
    assert error.value.filename == str(tmp_path / 'large')
    assert not read_tree(tmp_path)


def test_output_names_use_relative_paths_when_stems_collide():
    assert assign_output_names(['in/a/x.png', 'in/b/X.jpg', 'in/y.png']) == {
        'in/a/x.png': 'a/x.png',
        'in/b/X.jpg': 'b/X.jpg',
        'in/y.png': 'y',
    }
