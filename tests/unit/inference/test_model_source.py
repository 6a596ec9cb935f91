import pytest
from torch import nn

from mmseg_ext import InputError
from mmseg_ext.inference.model_source import ModelFormat, resolve_model_source


@pytest.mark.parametrize(
    ('model', 'options', 'expected'),
    [
        (nn.Identity(), {}, ModelFormat.SEGMENTOR),
        ('model.ONNX', {}, ModelFormat.EXPORTED),
        ('model.ckpt', {}, ModelFormat.CHECKPOINT),
        ('model.pth', dict(accept_config=True), ModelFormat.CHECKPOINT),
        ('enet-camvid', dict(accept_config=True), ModelFormat.CHECKPOINT),
        ('a.ckpt', dict(accept_config=True, config='a.py'), ModelFormat.CHECKPOINT),
        ('config.py', dict(accept_config=True), ModelFormat.CONFIG),
        ('mmseg::fast_scnn', dict(accept_config=True), ModelFormat.CONFIG),
    ],
)
def test_resolve_model_source_classifies_argument(model, options, expected):
    assert resolve_model_source(model, **options).format is expected


@pytest.mark.parametrize('model', ['config.py', 'photo.JPG', 'video.mp4'])
def test_resolve_model_source_rejects_other_files(model):
    with pytest.raises(InputError, match='is not a model'):
        resolve_model_source(model)
