import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import DEVICES

from mmseg_ext.models.layers import UpsamplingClassifier
from mmseg_ext.models.layers.pooling import max_pool, max_unpool
from mmseg_ext.models.layers.prelu import PReLU2d

edge_lengths = st.integers(1, 9)
memory_formats = st.sampled_from([torch.contiguous_format, torch.channels_last])


def assert_close_with_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    output_gradient = torch.randn_like(expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, output_gradient),
        torch.autograd.grad(expected, inputs, output_gradient),
    )


def create_feature_map(*shape, memory_format, device='cpu'):
    x = torch.randn(*shape, dtype=torch.double, device=device)
    return x.contiguous(memory_format=memory_format).requires_grad_()


@pytest.mark.parametrize('device', DEVICES)
@given(edge_lengths, edge_lengths, st.integers(1, 5), memory_formats)
def test_reordered_classifier_matches_reference(
    device, height, width, class_count, memory_format
):
    classifier = UpsamplingClassifier(6, class_count).double().to(device)
    x = create_feature_map(
        2, 6, height, width, memory_format=memory_format, device=device
    )
    upsampled = F.interpolate(x, scale_factor=2, mode='bilinear')
    expected = F.conv_transpose2d(
        upsampled, classifier.weight, classifier.bias, stride=2
    )
    assert_close_with_gradients(
        classifier(x), expected, [x, classifier.weight, classifier.bias]
    )


@pytest.mark.parametrize('device', DEVICES)
@given(edge_lengths, edge_lengths, memory_formats)
def test_unpooling_matches_pytorch(device, height, width, memory_format):
    source = create_feature_map(
        2, 3, height, width, memory_format=memory_format, device=device
    )
    pooled, indices = F.max_pool2d(source, 2, ceil_mode=True, return_indices=True)
    assert torch.equal(max_pool(source), pooled)
    x = create_feature_map(*pooled.shape, memory_format=memory_format, device=device)
    expected = F.max_unpool2d(x, indices, 2, output_size=(height, width))
    assert_close_with_gradients(max_unpool(x, source), expected, [x])


@given(edge_lengths, st.sampled_from([1, 4]), memory_formats)
def test_prelu_matches_pytorch(height, slope_count, memory_format):
    prelu = PReLU2d(slope_count).double()
    torch.nn.init.normal_(prelu.weight)
    x = create_feature_map(2, 4, height, 3, memory_format=memory_format)
    x.data[0] = 0
    assert_close_with_gradients(prelu(x), F.prelu(x, prelu.weight), [x, prelu.weight])
