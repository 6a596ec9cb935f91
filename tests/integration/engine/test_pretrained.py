import os
import re
from pathlib import Path

import pytest
import timm
import torch
import torchvision
from mmengine.config import Config
from mmseg.registry import MODELS

from mmseg_ext import InputError, config_path

DCF = 'dcf-deeplab_1xb6-122k_voc-480x480'
HANET = '4xb2-40k_cityscapes-768x768'


def read_backbone_config(config):
    return Config.fromfile(config_path(config)).model.backbone


def load_backbone(config, checkpoint=None):
    settings = read_backbone_config(config)
    if checkpoint:
        settings.init_cfg.checkpoint = str(checkpoint)
    module = MODELS.build(settings)
    module.init_weights()
    module.eval()
    return module


def calibrate_batch_norms(model):
    """Set the running statistics from one batch, so that activations do not vanish."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 96, 96))
    return model.eval()


@pytest.mark.network
@pytest.mark.skipif(bool(os.getenv('HF_HUB_OFFLINE')), reason='downloads weights')
@pytest.mark.parametrize(
    ('config', 'name'),
    [
        (DCF, 'mobilenetv3_large_100.ra_in1k'),
        (f'hanet_m-v2-d16_{HANET}', 'mobilenetv2_100.ra_in1k'),
    ],
)
def test_imagenet_backbone_reproduces_classifier_features(config, name):
    image = torch.randn(1, 3, 97, 97)
    classifier = timm.create_model(name, pretrained=True).eval()
    expected = classifier.forward_intermediates(image, intermediates_only=True)[-1]
    # At stride 16, every second position is one of the classifier's.
    actual = load_backbone(config)(image)[-1][..., ::2, ::2]
    # Squeeze-excitation averages over four times the positions, so values differ.
    assert torch.cosine_similarity(actual.flatten(), expected.flatten(), dim=0) > 0.9
    settings = read_backbone_config(config)
    undilated = MODELS.build(dict(settings, output_stride=32))
    undilated.init_weights()
    torch.testing.assert_close(
        undilated.eval()(image)[-1], expected, atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(
    ('config', 'builder'),
    [
        ('dcf-coco_1xb6-122k_voc-480x480', 'deeplabv3_mobilenet_v3_large'),
        ('deeplabv3_r50-d8_1xb6-122k_voc-480x480', 'deeplabv3_resnet50'),
    ],
)
def test_torchvision_backbone_reproduces_torchvision_features(
    config, builder, tmp_path
):
    source = torchvision.models.get_model(builder, weights_backbone=None, aux_loss=True)
    torch.save(calibrate_batch_norms(source).state_dict(), tmp_path / 'coco.pth')
    image = torch.randn(1, 3, 96, 96)
    actual = load_backbone(config, tmp_path / 'coco.pth')(image)[-1]
    torch.testing.assert_close(
        actual, source.backbone(image)['out'], atol=5e-3, rtol=5e-3
    )


def test_wide_stem_loads_from_mit_key_names(tmp_path):
    config = f'hanet-released_r101-d16_{HANET}'
    expected = MODELS.build(read_backbone_config(config)).state_dict()
    mit_names = {0: 'conv1', 1: 'bn1', 3: 'conv2', 4: 'bn2', 6: 'conv3', 7: 'bn3'}
    stored = {'fc.bias': torch.ones(1000)}
    for key, tensor in expected.items():
        if 'num_batches' not in key:
            mit_key = re.sub(
                r'^stem\.(\d)', lambda match: mit_names[int(match[1])], key
            )
            stored[mit_key] = tensor
    torch.save(stored, tmp_path / 'mit.pth')
    actual = load_backbone(config, tmp_path / 'mit.pth').state_dict()
    torch.testing.assert_close(actual, expected)
    with pytest.raises(InputError, match=r'stem\.0\.weight'):
        load_backbone(f'hanet_r101-d16_{HANET}', tmp_path / 'mit.pth')


def test_conv_modules_are_not_reinitialized_after_loading(tmp_path):
    source = MODELS.build(dict(type='MobileNetV2'))
    torch.save(source.state_dict(), tmp_path / 'v2.pth')
    init_cfg = dict(type='StrictPretrained', checkpoint=str(tmp_path / 'v2.pth'))
    loaded = MODELS.build(dict(type='MobileNetV2', init_cfg=init_cfg))
    loaded.init_weights()
    torch.testing.assert_close(loaded.state_dict(), source.state_dict())


@pytest.mark.parametrize(
    'fault', ['absent', 'truncated', 'partial', 'deeper', 'other model']
)
def test_strict_pretrained_rejects_incompatible_weights(fault, tmp_path):
    name = (
        'mobilenetv3_small_100' if fault == 'other model' else 'mobilenetv3_large_100'
    )
    weights = timm.create_model(name).state_dict()
    if fault == 'partial':
        del weights['blocks.3.1.conv_dw.weight']
    if fault == 'deeper':
        weights['blocks.3.9.conv_dw.weight'] = torch.ones(1)
    path = tmp_path / 'weights.pth'
    if fault != 'absent':
        torch.save(weights, path)
    if fault == 'truncated':
        path.write_bytes(path.read_bytes()[:9999])
    with pytest.raises(InputError, match=r'(?s)weights\.pth.*init_cfg\.checkpoint'):
        load_backbone(DCF, path)


def test_evaluation_reads_no_pretrained_weights(run_evaluation, tiny_run):
    init_cfg = dict(type='StrictPretrained', checkpoint='absent.pth')
    result = run_evaluation(overrides={'model.backbone.init_cfg': init_cfg})
    assert result.metrics == pytest.approx(tiny_run.metrics)


def test_upstream_initializer_does_not_cache_truncated_download(
    run_training, tiny_run, tmp_path, monkeypatch
):
    def download_partially(url, path):
        Path(path).write_bytes(tiny_run.checkpoint.read_bytes()[:-100])

    monkeypatch.setenv('TORCH_HOME', str(tmp_path / 'torch'))
    monkeypatch.setattr(torch.hub, 'download_url_to_file', download_partially)
    init_cfg = dict(type='Pretrained', checkpoint='http://127.0.0.1/net-0123abcd.pth')
    with pytest.raises(InputError, match='truncated'):
        run_training({'model.backbone.init_cfg': init_cfg})
    assert list(tmp_path.glob('torch/hub/checkpoints/*')) == []
