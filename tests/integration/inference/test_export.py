import logging
import re
import shutil

import cv2
import mmcv
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from inference_support import (
    build_calibrated_model,
    compute_agreement,
    predict_upstream,
)
from support import ROOT, read_image, run_python

from mmseg_ext import InputError, Predictor, load_model
from mmseg_ext.config.loading import read_config_file
from mmseg_ext.export import onnx as onnx_export
from mmseg_ext.export.onnx import export_onnx
from mmseg_ext.inference.verification import create_probe_image

RESIZE = dict(type='Resize', scale=(128, 96), keep_ratio=True)


@pytest.fixture
def cached_trace(onnx_path, monkeypatch):
    """Make `export_onnx` reuse the graph of `onnx_path`."""
    monkeypatch.setattr(onnx_export, 'trace_model', lambda *_: onnx.load(onnx_path))


def assert_file_equals_model(path, model, sizes):
    predictor = Predictor(path)
    for size in sizes:
        image = create_probe_image(size, seed=7)
        expected = predict_upstream(model, image).pred_sem_seg.data[0]
        assert compute_agreement(predictor(image).mask, expected) >= 0.999


def create_gated_pspnet_config():
    cfg = read_config_file('mmseg::pspnet_r18-d8_4xb2-80k_cityscapes-512x1024')
    cfg.model.backbone.update(stem_channels=8, base_channels=8)
    cfg.model.decode_head.update(in_channels=64, channels=16)
    cfg.model.data_preprocessor.test_cfg = dict(size_divisor=32)
    gates = [
        dict(target='backbone.layer2'),
        dict(target='backbone.layer4', pooling='max'),
    ]
    cfg.model.update(
        type='HANetEncoderDecoder', gates=gates, gate_cfg=dict(reduction=4)
    )
    return cfg


def test_exported_file_equals_model_at_any_size(onnx_path, trained_run):
    sizes = [(1, 1), (7, 5), (64, 64), (99, 130), (242, 87)]
    assert_file_equals_model(onnx_path, load_model(trained_run.checkpoint), sizes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ('config', 'transforms'),
    [
        pytest.param('enet_1xb10-20k_camvid-360x480', [RESIZE], id='ENet, resized'),
        pytest.param('dcf-deeplab_quick_camvid', [], id='DCF-DeepLab'),
        pytest.param(None, [], id='PSPNet with gates, padded'),
    ],
)
def test_exported_file_equals_model_of_other_architecture(tmp_path, config, transforms):
    model = build_calibrated_model(config or create_gated_pspnet_config(), transforms)
    export_onnx(model, tmp_path / 'a.onnx')
    assert_file_equals_model(tmp_path / 'a.onnx', model, [(64, 96), (107, 75)])


def test_exported_file_is_standard_onnx_without_local_paths(onnx_path):
    model = onnx.load(onnx_path)
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {''}
    assert not model.functions
    assert str(ROOT).encode() not in onnx_path.read_bytes()
    dims = model.graph.input[0].type.tensor_type.shape.dim
    assert [d.dim_param or d.dim_value for d in dims] == ['batch', 'height', 'width', 3]


def test_documented_program_runs_without_torch(
    onnx_path, eager_predictor, scenes, tmp_path
):
    page = (ROOT / 'docs/deploy.md').read_text()
    (program,) = re.findall(r'(?s)```python\n(.*?)```', page)
    assert len([line for line in program.splitlines() if line]) <= 10
    shutil.copy(onnx_path, tmp_path / 'model.onnx')
    photo = shutil.copy(scenes / 'val/scene_val_000.png', tmp_path / 'photo.png')
    prelude = 'import sys; sys.modules.update(torch=None, mmseg=None, mmseg_ext=None)\n'
    assert 'road' in run_python('-c', prelude + program, cwd=tmp_path).stdout
    expected = np.array(eager_predictor.palette)[eager_predictor(photo).mask]
    assert compute_agreement(read_image(tmp_path / 'mask.png'), expected) > 0.999


def test_exported_probabilities_equal_checkpoint_when_tiled(onnx_path, trained_run):
    image = create_probe_image((150, 300))
    actual, expected = (
        Predictor(model, 'cpu', max_pixels=128 * 128)(image, probabilities=True)
        for model in (onnx_path, trained_run.checkpoint)
    )
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-3)
    assert actual.class_metadata == expected.class_metadata


def test_exported_file_applies_scale_policy_to_enlarged_photo(
    onnx_path, eager_predictor, images
):
    photo = mmcv.imrescale(images[0], 7.3, interpolation='bicubic')
    session = onnxruntime.InferenceSession(onnx_path)
    for actual in (
        session.run(['mask'], dict(image=photo[None]))[0][0],
        Predictor(onnx_path)(photo).mask,
        Predictor(onnx_path, max_pixels=128 * 128)(photo).mask,
    ):
        assert compute_agreement(actual, eager_predictor(photo).mask) > 0.999
        reduced = cv2.resize(actual, (90, 70), interpolation=cv2.INTER_NEAREST_EXACT)
        assert compute_agreement(reduced, eager_predictor(images[0]).mask) > 0.95


def test_predictor_rejects_resize_override_when_file_resizes(onnx_path):
    with pytest.raises(InputError, match='--no-resize'):
        Predictor(onnx_path, resize=False)(create_probe_image((300, 400)))


def test_file_without_logits_gives_same_results(onnx_path, images, tmp_path):
    model = onnx.load(onnx_path)
    assert model.graph.output.pop().name == 'logits'
    onnx.save(model, tmp_path / 'a.onnx')
    predictors = Predictor(tmp_path / 'a.onnx'), Predictor(onnx_path)
    for factor in (0.6, 1, 3):
        image = mmcv.imrescale(images[0], factor)
        actual, expected = (predict(image, True) for predict in predictors)
        assert compute_agreement(actual.mask, expected.mask) > 0.97
        assert np.abs(actual.probabilities - expected.probabilities).mean() < 0.01


@pytest.mark.usefixtures('cached_trace')
def test_export_int8_shrinks_file(onnx_path, trained_run, images, tmp_path):
    path = tmp_path / 'small.onnx'
    agreement = export_onnx(trained_run.checkpoint, path, images=images, int8=True)
    assert 0.95 < agreement < 1
    assert path.stat().st_size < 0.6 * onnx_path.stat().st_size
    assert Predictor(path).classes[0] == 'sky'


@pytest.mark.usefixtures('cached_trace')
def test_export_writes_nothing_when_graph_differs(trained_run, tmp_path):
    model = load_model(trained_run.checkpoint)
    model.decode_head.conv_seg.bias.data[3] += 1
    with pytest.raises(InputError, match='differs from PyTorch'):
        export_onnx(model, tmp_path / 'a.onnx')
    assert not list(tmp_path.iterdir())


def test_export_rejects_slide_mode_without_whole_flag(trained_run, tmp_path):
    model = load_model(trained_run.checkpoint)
    model.test_cfg = dict(mode='slide', crop_size=(32, 32), stride=(16, 16))
    with pytest.raises(InputError, match='whole=True'):
        export_onnx(model, tmp_path / 'a.onnx')


def test_export_restores_logging_disable_level(trained_run, tmp_path, monkeypatch):
    def fail_export(*args, **kwargs):
        raise torch.onnx.OnnxExporterError('unsupported')

    monkeypatch.setattr(torch.onnx, 'export', fail_export)
    logging.disable(logging.INFO)
    try:
        with pytest.raises(InputError, match='unsupported'):
            export_onnx(trained_run.checkpoint, tmp_path / 'a.onnx')
        assert logging.root.manager.disable == logging.INFO
    finally:
        logging.disable(logging.NOTSET)
