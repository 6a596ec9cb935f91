import pytest
import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from model_support import build_segmentor
from support import create_random_batch

from mmseg_ext import InputError
from mmseg_ext.analysis import compute_receptive_field, count_macs, count_parameters
from mmseg_ext.models import CENet, RAMAMHead, RAMNeck

ENET, CENET, CENET_RAM_AM = (
    f'{model}_1xb10-160k_cityscapes-512x1024'
    for model in ('enet', 'cenet', 'cenet-ram-am')
)
REFERENCE_TAIL = {'decode_head.reorder_tail': False}


@pytest.mark.parametrize(
    ('name', 'parameter_count', 'field_size'),
    [(ENET, 364_000, 1265), (CENET, 201_000, 625), (CENET_RAM_AM, 287_000, 801)],
)
def test_model_has_expected_size_and_receptive_field(name, parameter_count, field_size):
    model = build_segmentor(name).eval()
    assert count_parameters(model) == pytest.approx(parameter_count, rel=0.005)
    assert compute_receptive_field(model) == (field_size, field_size)


@pytest.mark.parametrize(
    ('name', 'overrides', 'expected_gmac'),
    [
        (ENET, {}, 3.92),
        (CENET, REFERENCE_TAIL, 2.58),
        (CENET_RAM_AM, REFERENCE_TAIL, 5.30),
    ],
)
def test_reference_model_has_expected_macs(name, overrides, expected_gmac):
    model = build_segmentor(name, overrides).eval().to('meta')
    assert count_macs(model, (512, 1024)) / 1e9 == pytest.approx(
        expected_gmac, abs=0.01
    )


def test_head_modules_have_expected_parameter_counts():
    modules = RAMAMHead(num_classes=19).refine
    assert count_parameters(modules.ram) == pytest.approx(64_000, rel=0.01)
    assert count_parameters(modules.cam) == 16_576
    assert count_parameters(modules.sam) == 20


def test_optimized_model_matches_reference():
    optimized = build_segmentor(CENET_RAM_AM).eval()
    overrides = {'backbone.channels_last': False, **REFERENCE_TAIL}
    reference = build_segmentor(CENET_RAM_AM, overrides).eval()
    reference.load_state_dict(optimized.state_dict())
    images = torch.randn(2, 3, 45, 70)
    assert optimized.decode_head.conv_seg.reorder
    features = optimized.backbone(images)[1]
    assert features.is_contiguous(memory_format=torch.channels_last)
    assert reference.backbone(images)[0].is_contiguous()
    expected = reference(images)
    torch.testing.assert_close(optimized(images), expected, atol=1e-3, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(optimized(images), expected, atol=1e-3, rtol=1e-4)


def test_sam_initialization_passes_gradients_for_every_seed():
    for seed in range(50):
        torch.manual_seed(seed)
        head = RAMAMHead(num_classes=3)
        head.init_weights()
        head(list(torch.randn(2, 2, 64, 6, 6))).square().mean().backward()
        assert head.refine.ram.reduce.conv.weight.grad.abs().max() > 0
        assert head.refine.sam.compute_factors(torch.randn(2, 128, 6, 6)).min() > 0.5


def test_ram_neck_matches_head():
    head = RAMAMHead(num_classes=3, am=False).eval()
    neck = RAMNeck([64, 64]).eval()
    neck.ram.load_state_dict(head.refine.ram.state_dict())
    maps = CENet().eval()(torch.randn(1, 3, 32, 32))
    *forwarded_maps, fused_map = neck(maps)
    assert all(a is b for a, b in zip(forwarded_maps, maps, strict=True))
    torch.testing.assert_close(head.cls_seg(fused_map), head(maps))


@pytest.mark.parametrize('name', [ENET, CENET_RAM_AM])
def test_head_crops_logits_when_size_is_odd(name):
    model = build_segmentor(name).eval()
    image = torch.randn(1, 3, 33, 45)
    (result,) = model(image, mode='predict')
    assert torch.equal(result.seg_logits.data, model(image)[0, :, :33, :45])


@torch.no_grad()
def test_slide_inference_restores_size_when_padded():
    overrides = {
        'test_cfg': dict(mode='slide', crop_size=(21, 30), stride=(15, 20)),
        'data_preprocessor.test_cfg': dict(size_divisor=16),
    }
    model = build_segmentor(CENET_RAM_AM, overrides).eval()
    (result,) = model.test_step(create_random_batch((41, 50), 19, 1))
    assert result.pred_sem_seg.shape == (41, 50)


@pytest.mark.parametrize(
    ('extra_losses', 'sampler'),
    [
        ([], dict(type='OHEMPixelSampler', thresh=0.3, min_kept=10)),
        ([dict(type='DiceLoss')], None),
    ],
)
def test_loss_terms_match_upstream(extra_losses, sampler):
    losses = [
        dict(type='CrossEntropyLoss', avg_non_ignore=True),
        dict(type='CrossEntropyLoss', loss_weight=0.3, avg_non_ignore=True),
        *extra_losses,
    ]
    head = RAMAMHead(
        num_classes=4, tail='pointwise', loss_decode=losses, sampler=sampler
    )
    samples = create_random_batch((24, 32), 4)['data_samples']
    logits = torch.randn(2, 4, 6, 8)
    actual = head.loss_by_feat(logits, samples)
    expected = BaseDecodeHead.loss_by_feat(head, logits, samples)
    assert {name: term.item() for name, term in actual.items()} == pytest.approx(
        {name: term.item() for name, term in expected.items()}
    )


def test_head_rejects_mismatched_in_channels():
    head = RAMAMHead(in_channels=[64, 32], num_classes=3)
    with pytest.raises(InputError, match=r'\[64, 32\].*have \[64, 64\] channels'):
        head(list(torch.zeros(2, 1, 64, 4, 4)))
