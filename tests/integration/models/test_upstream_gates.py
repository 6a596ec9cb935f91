"""Height gates train in MMSeg's architectures."""

import pytest
import torch
from model_support import build_upstream_segmentor
from support import create_random_batch

# An upstream config, and a gate's source and target in its model.
UPSTREAM_MODELS = [
    ('pspnet/pspnet_r18-d8', 'backbone.layer4', 'decode_head.bottleneck:input'),
    ('fcn/fcn_r18-d8', 'backbone.layer3', 'decode_head.convs'),
    ('deeplabv3/deeplabv3_r18-d8', 'backbone:2', 'backbone:3'),
    (
        'deeplabv3plus/deeplabv3plus_r18-d8',
        'decode_head.sep_bottleneck:input',
        'decode_head.sep_bottleneck',
    ),
    ('upernet/upernet_r18', 'backbone.layer4', 'decode_head.fpn_bottleneck'),
    ('segformer/segformer_mit-b0', 'backbone:3', 'decode_head.fusion_conv'),
    ('unet/unet-s5-d16_fcn', 'backbone.encoder.4', 'backbone.decoder.0'),
    (
        'fastscnn/fast_scnn',
        'backbone.learning_to_downsample',
        'backbone.feature_fusion',
    ),
    ('bisenetv2/bisenetv2_fcn', 'backbone.detail', 'backbone.bga'),
    (
        'mobilenet_v3/mobilenet-v3-d8-s_lraspp',
        'backbone.layer4',
        'decode_head.conv_up_input',
    ),
    ('sem_fpn/fpn_r50', 'neck:3', 'decode_head.conv_seg:input'),
    ('ddrnet/ddrnet_23-slim_in1k-pre', 'backbone.stem', 'decode_head.head'),
    ('ocrnet/ocrnet_hr18s', 'backbone.layer1', 'decode_head.1.bottleneck'),
]


@pytest.mark.parametrize(('name', 'source', 'target'), UPSTREAM_MODELS)
def test_gate_receives_gradients_in_upstream_model(name, source, target):
    # LR-ASPP pools with a 49x49 kernel at stride 8.
    size = (416, 416) if name.startswith('mobilenet_v3') else (64, 64)
    gates = [dict(source=source, target=target, reduction=2)]
    model = build_upstream_segmentor(name, gates=gates, probe_size=size).train()
    batch = model.data_preprocessor(create_random_batch(size, 19), training=True)
    loss, _ = model.parse_losses(model(**batch, mode='loss'))
    (gate,) = model.gates
    weights = [conv.weight for conv in (gate.conv1, gate.conv2, gate.conv3)]
    assert all(gradient.any() for gradient in torch.autograd.grad(loss, weights))
    with torch.no_grad():
        (result,) = model.eval().test_step(create_random_batch(size, 19, 1))
    assert result.pred_sem_seg.shape == size
