import pytest
import torch
import torch.nn.functional as F
from model_support import build_segmentor

from mmseg_ext import InputError
from mmseg_ext.analysis import count_parameters
from mmseg_ext.models import DAFMDecoder, MAASPPHead
from mmseg_ext.models.layers import CBAM, DAFM, DenseASPP

CONFIG = 'dcf-deeplab_1xb6-122k_voc-480x480'


def measure_gradient_extent(model, in_channels, size):
    """Return the size of the input region that affects the center output."""
    images = torch.randn(4, in_channels, size, size, requires_grad=True)
    center_sum = sum(x[..., size // 2, size // 2].sum() for x in model(images))
    (gradient,) = torch.autograd.grad(center_sum, images)
    coordinates = gradient.ne(0).any(dim=0).any(dim=0).nonzero()
    return tuple((coordinates.amax(dim=0) - coordinates.amin(dim=0) + 1).tolist())


def test_model_has_expected_size_and_feature_shapes():
    model = build_segmentor(CONFIG).eval()
    assert count_parameters(model) == pytest.approx(12.79e6, rel=0.05)
    shapes = [x.shape[1:3] for x in model.backbone(torch.randn(1, 3, 64, 64))]
    assert shapes == [(16, 32), (24, 16), (40, 8), (960, 4)]


@pytest.mark.parametrize(('dense', 'field'), [(True, 73), (False, 37)])
def test_aspp_gradient_spans_expected_field(dense, field):
    aspp = DenseASPP(8, 8, dense=dense).eval()
    assert measure_gradient_extent(aspp.dilated, in_channels=8, size=101) == (
        field,
        field,
    )


def test_cbam_matches_equations():
    cbam, x = CBAM(32), torch.randn(2, 32, 5, 6)
    pools = F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, 1)
    scaled = x * sum(cbam.mlp(p.flatten(1)) for p in pools).sigmoid().view(2, 32, 1, 1)
    maps = torch.cat([scaled.mean(1, keepdim=True), scaled.max(1, keepdim=True)[0]], 1)
    torch.testing.assert_close(cbam(x), scaled * cbam.conv(maps).sigmoid())


@pytest.mark.parametrize('reorder', [True, False])
@pytest.mark.parametrize('align_corners', [True, False])
@pytest.mark.parametrize('deep_signal', ['features', 'weights'])
@pytest.mark.parametrize('project', ['shallow', 'deep'])
def test_dafm_matches_equations(project, deep_signal, align_corners, reorder):
    dafm = DAFM(
        12, 6, 5, project, deep_signal, reorder=reorder, align_corners=align_corners
    )
    dafm.double()
    deep = torch.randn(2, 12, 3, 4, dtype=torch.double, requires_grad=True)
    shallow = torch.randn(2, 6, 7, 9, dtype=torch.double)
    projected_shallow = dafm.project_shallow(shallow)
    resized_deep = F.interpolate(
        deep, (7, 9), mode='bilinear', align_corners=align_corners
    )
    resized_deep = dafm.project_deep(resized_deep)
    attention = (
        dafm.se(resized_deep)
        if deep_signal == 'features'
        else dafm.se.compute_factors(resized_deep)
    )
    expected, actual = (
        dafm.fuse(projected_shallow + dafm.cbam(projected_shallow) * attention),
        dafm(deep, shallow),
    )
    torch.testing.assert_close(actual, expected)
    gradients = (
        torch.autograd.grad(y.square().sum(), deep) for y in (actual, expected)
    )
    torch.testing.assert_close(*gradients)


@torch.no_grad()
def test_optimized_model_matches_reference():
    overrides = {
        'backbone.channels_last': False,
        'decode_head.decoder.reorder': False,
    }
    optimized = build_segmentor(CONFIG).train()
    reference = build_segmentor(CONFIG, overrides).eval()
    image = torch.randn(2, 3, 50, 70)
    optimized(image)
    reference.load_state_dict(optimized.state_dict())
    logits = optimized.eval()(image)
    assert logits.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(logits, reference(image), atol=1e-4, rtol=1e-4)


def test_dafm_decoder_rejects_mismatched_channel_lists():
    with pytest.raises(InputError, match='one fewer out_channels'):
        DAFMDecoder([16, 24, 96], [32])


def test_ma_aspp_head_rejects_several_maps_without_decoder():
    with pytest.raises(InputError, match='one map without a decoder'):
        MAASPPHead([16, 96], num_classes=3)
