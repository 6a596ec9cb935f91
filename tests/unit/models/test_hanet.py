import copy

import pytest
import torch
import torch.nn.functional as F
from mmengine.config import ConfigDict
from mmengine.optim import build_optim_wrapper
from mmseg.registry import MODELS
from model_support import build_segmentor, read_config, skip_random_initialization
from support import create_random_batch

from mmseg_ext import InputError
from mmseg_ext.analysis import count_parameters
from mmseg_ext.models.introspection import get_model_geometry

SUFFIX = '4xb2-40k_cityscapes-768x768'


def build_with_zero_weights(name):
    overrides = dict(probe_size=(16, 16)) if name.startswith('hanet') else {}
    with skip_random_initialization():
        return build_segmentor(f'{name}_{SUFFIX}', overrides)


def build_small_fcn(**options):
    """Build a narrow ResNet-18 FCN, which has height gates if `options` has `gates`."""
    norm_cfg = dict(type='BN')
    if 'gates' in options:
        options['gate_cfg'] = dict(
            options.get('gate_cfg', {}), reduction=2, norm_cfg=norm_cfg
        )
    config = dict(
        type='HANetEncoderDecoder' if 'gates' in options else 'EncoderDecoder',
        data_preprocessor=dict(type='SegDataPreProcessor', size_divisor=1),
        backbone=dict(type='ResNet', depth=18, stem_channels=8, base_channels=8),
        decode_head=dict(type='FCNHead', in_channels=64, channels=8, num_classes=3),
    )
    return MODELS.build(ConfigDict(config, **options))


@pytest.mark.parametrize(
    ('backbone', 'ungated_count', 'gated_count'),
    [
        ('r101-d8', 64_197_446, 64_801_908),
        ('r101-d16', 64_197_446, 65_422_990),
        ('r50-d16', 45_081_542, 46_307_086),
    ],
)
def test_released_resnet_matches_reference_parameter_count(
    backbone, ungated_count, gated_count
):
    ungated = build_with_zero_weights(f'deeplabv3plus-released_{backbone}')
    gated = build_with_zero_weights(f'hanet-released_{backbone}')
    assert count_parameters(ungated) == ungated_count
    assert count_parameters(gated) == gated_count


def test_released_mobilenet_matches_reference_architecture():
    model = build_with_zero_weights('hanet-released_m-v2-d16').eval()
    assert round(count_parameters(model) / 1e6, 2) == 16.06
    maps = model.backbone(torch.zeros(1, 3, 64, 64))
    assert [x.shape[1:] for x in maps] == [(32, 8, 8), (320, 4, 4), (1280, 4, 4)]
    channels = [(g.conv1.in_channels, g.conv3.out_channels) for g in model.gates]
    assert channels == [(320, 1280), (1280, 1280), (1280, 256), (304, 256)]
    dilations = [getattr(m, 'dilation', (1, 1)) for m in model.backbone.modules()]
    assert [dilation for dilation in dilations if dilation != (1, 1)] == [(2, 2)]


def test_five_gate_config_has_reference_sizes_and_weight_decay():
    model = build_with_zero_weights('hanet-l5_r101-d8')
    parameter_counts = [count_parameters(gate) for gate in model.gates]
    assert parameter_counts == [216_704, 318_976, 59_136, 9_646, 1_627]
    wrapper_cfg = read_config(f'hanet-l5_r101-d8_{SUFFIX}').optim_wrapper
    groups = build_optim_wrapper(model, wrapper_cfg).optimizer.param_groups
    decays = {id(p): group['weight_decay'] for group in groups for p in group['params']}
    for name, parameter in model.named_parameters():
        expected = 1e-4 if 'gates.' in name else 5e-4
        assert decays[id(parameter)] == pytest.approx(expected)


@torch.no_grad()
def test_gate_connections_match_reference():
    narrow = {
        'backbone.base_channels': 8,
        'decode_head.in_channels': (32, 256),
        'auxiliary_head': None,
    }
    gated = build_segmentor(f'hanet_r50-d16_{SUFFIX}', narrow).eval()
    ungated = build_segmentor(f'deeplabv3plus_r50-d16_{SUFFIX}', narrow).eval()
    ungated.load_state_dict(gated.state_dict(), strict=False)
    head, (gate1, gate2, gate3, gate4) = ungated.decode_head, gated.gates
    image = torch.randn(1, 3, 48, 40)
    stage1, _, stage3, stage4 = ungated.backbone(image)
    stage4 = gate1(stage3, stage4)
    aspp = gate2(stage4, head.aspp(stage4))
    x = gate3(aspp, head.project(aspp))
    x = F.interpolate(x, (12, 10), mode='bilinear', align_corners=True)
    x = torch.cat([head.skip(stage1), x], dim=1)
    torch.testing.assert_close(gated(image), head.conv_seg(gate4(x, head.decoder(x))))


def test_identity_gates_preserve_output_and_receive_gradients():
    ungated = build_small_fcn().eval()
    gates = [dict(target='backbone.layer2'), dict(target='decode_head.conv_seg')]
    gated = build_small_fcn(gates=gates, gate_cfg=dict(identity_init=True)).eval()
    load_result = gated.load_state_dict(ungated.state_dict(), strict=False)
    assert not load_result.unexpected_keys
    assert all(key.startswith('gates.') for key in load_result.missing_keys)
    images = torch.randn(2, 3, 40, 40)
    torch.testing.assert_close(gated(images), ungated(images))
    gated(images).square().sum().backward()
    assert all(gate.conv3.weight.grad.any() for gate in gated.gates)


@pytest.mark.parametrize('size', [(70, 90), (20, 90), (32, 40)])
@torch.no_grad()
def test_slide_inference_matches_upstream_when_gates_are_identity(size):
    test_cfg = dict(mode='slide', crop_size=(32, 40), stride=(20, 30))
    ungated = build_small_fcn(test_cfg=test_cfg).eval()
    gated = build_small_fcn(
        gates=[dict(target='backbone.layer2')],
        gate_cfg=dict(identity_init=True),
        test_cfg=test_cfg,
    ).eval()
    gated.load_state_dict(ungated.state_dict(), strict=False)
    images = torch.randn(2, 3, *size)
    actual, expected = (
        model.inference(images, [dict(ori_shape=size), dict(ori_shape=size)])
        for model in (gated, ungated)
    )
    torch.testing.assert_close(actual, expected)


def test_slide_inference_rejects_stride_that_skips_pixels():
    test_cfg = dict(mode='slide', crop_size=(16, 16), stride=(20, 16))
    model = build_small_fcn(gates=[dict(target='backbone.layer2')], test_cfg=test_cfg)
    with pytest.raises(InputError, match='stride must not exceed'):
        model.eval().inference(torch.zeros(1, 3, 40, 16), [dict(ori_shape=(40, 16))])


def test_geometry_includes_gate_connections():
    gate = dict(source='backbone.layer3', target='backbone.layer4', pooling='max')
    assert get_model_geometry(build_small_fcn(gates=[gate])) == {
        **get_model_geometry(build_small_fcn()),
        'gates.0': ['backbone.layer3', 'backbone.layer4', 'max'],
    }


def test_deep_copy_has_independent_gates():
    model = build_small_fcn(gates=[dict(target='backbone.layer4')]).eval()
    model_copy, image = copy.deepcopy(model), torch.randn(1, 3, 32, 32)
    expected = model(image)
    model_copy.gates[0].gain.zero_()
    assert torch.equal(model(image), expected)
    assert not torch.equal(model_copy(image), expected)


@pytest.mark.parametrize(
    ('gate', 'message'),
    [
        (
            dict(target='backbone.layr3'),
            r"mean 'backbone.layer.'.*backbone.layer3 \(32\)",
        ),
        (dict(source='backbone.layer4', target='backbone.layer1'), 'computed after'),
        # A ResNet block calls its ReLU module twice.
        (dict(target='backbone.layer1.0.relu'), 'no feature'),
    ],
)
def test_segmentor_rejects_invalid_gate_connection(gate, message):
    with pytest.raises(InputError, match=message):
        build_small_fcn(gates=[gate])


def test_loss_rejects_gate_inside_checkpointed_block():
    model = build_small_fcn(gates=[dict(target='backbone.layer1.0.conv1')])
    model.backbone.layer1[0].with_cp = True
    batch = model.data_preprocessor(create_random_batch((32, 32), 3), training=True)
    with pytest.raises(InputError, match='with_cp'):
        model(**batch, mode='loss')
