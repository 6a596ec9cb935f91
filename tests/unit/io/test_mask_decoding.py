import numpy as np
import pytest
import tifffile
from PIL import Image

from mmseg_ext import InputError
from mmseg_ext.io.mask_decoding import decode_mask

MASK = np.tri(6, 8, dtype=bool)


@pytest.mark.parametrize(
    ('pixels', 'options'),
    [
        (MASK, {}),
        (MASK, dict(metadata=None)),
        (MASK, dict(software=False)),
        (MASK * np.uint8(255), dict(imagej=True, photometric='miniswhite')),
    ],
)
def test_white_is_zero_mask_is_rejected_when_ambiguous(tmp_path, pixels, options):
    tifffile.imwrite(path := tmp_path / 'a.tif', pixels, **options)
    with pytest.raises(InputError, match=r"a\.tif.*photometric='minisblack'"):
        decode_mask(str(path))


def test_black_is_zero_boolean_mask_decodes_to_stored_values(tmp_path):
    tifffile.imwrite(path := tmp_path / 'a.tif', MASK, photometric='minisblack')
    np.testing.assert_array_equal(decode_mask(str(path)).values, MASK)


def test_white_is_zero_mask_decodes_as_displayed_when_writer_inverts_it(tmp_path):
    path = tmp_path / 'a.tif'
    Image.fromarray(MASK).save(path, tiffinfo={262: tifffile.PHOTOMETRIC.MINISWHITE})
    np.testing.assert_array_equal(tifffile.imread(path), ~MASK)
    np.testing.assert_array_equal(decode_mask(str(path)).values, MASK)


def test_planar_rgb_mask_from_tifffile_is_rejected_as_possible_stack(tmp_path):
    path = tmp_path / 'stack.tif'
    pages = np.eye(8, dtype=np.uint8)[None].repeat(4, 0)
    tifffile.imwrite(path, pages, photometric='rgb', planarconfig='separate')
    with pytest.raises(InputError, match="photometric='minisblack'"):
        decode_mask(str(path))
