import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmseg_ext import InputError
from mmseg_ext.analysis import (
    analyze_receptive_field,
    compute_center_gradient,
    compute_effective_sizes,
)

IMAGES = torch.rand(2, 1, 21, 30, 3)


def test_center_gradient_is_uniform_for_box_filter():
    def apply_box_filter(pixels):
        return F.conv2d(pixels.permute(0, 3, 1, 2), torch.ones(1, 3, 7, 7), padding=3)

    gradient = compute_center_gradient(apply_box_filter, IMAGES)
    expected = np.zeros((21, 30))
    expected[7:14, 12:19] = 1 / 49
    np.testing.assert_allclose(gradient, expected, atol=1e-7)
    assert compute_effective_sizes(gradient) == {'50': 5, '90': 7, '99': 7}


def test_center_gradient_rejects_constant_model():
    with pytest.raises(InputError, match='zero or not finite'):
        compute_center_gradient(lambda pixels: 0 * pixels, IMAGES)


@pytest.mark.parametrize('size', [(0, 8), (2048, 1025)])
def test_analyze_receptive_field_rejects_size_out_of_range(size):
    with pytest.raises(InputError, match=f'got {size[0]}x{size[1]}'):
        analyze_receptive_field(nn.Identity(), size)
