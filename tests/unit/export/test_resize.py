import mmcv
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmseg_ext.export.resize import resize_by_area, resize_like_opencv
from mmseg_ext.inference.verification import create_probe_image
from mmseg_ext.structures.scale import FixedResize


@given(st.integers(20, 300), st.integers(20, 300))
def test_bilinear_resize_equals_test_pipeline(height, width):
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype='u1')
    size = FixedResize((128, 96), keep_ratio=True).plan_resize((height, width)).size
    actual = resize_like_opencv(torch.from_numpy(image)[None], size)[0]
    np.testing.assert_array_equal(actual, mmcv.imrescale(image, (128, 96)))


@given(st.integers(20, 900), st.integers(20, 900))
def test_area_resize_equals_opencv(height, width):
    image = create_probe_image((height, width))
    actual = resize_by_area(torch.from_numpy(image)[None], (20, 17))[0]
    expected = mmcv.imresize(image, (17, 20), interpolation='area')
    np.testing.assert_allclose(actual, expected, atol=1)
