"""timm weights that were trained with a mean and std other than ImageNet's."""

import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
from mmseg.apis import init_model

from mmseg_ext import load_model

# Its pretrained_cfg has a mean and std of 0.5.
WEIGHTS_NAME = 'tf_mobilenetv3_small_minimal_100.in1k'
IMAGENET_MEAN = [123.675, 116.28, 103.53]


@pytest.fixture
def config(write_config, tmp_path, monkeypatch):
    path = str(tmp_path / 'model.safetensors')
    safetensors.torch.save_file(timm.create_model(WEIGHTS_NAME).state_dict(), path)
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', lambda *_: path)
    backbone = dict(
        _delete_=True,
        type='TimmFeatures',
        model_name=WEIGHTS_NAME.partition('.')[0],
        out_indices=(1,),
        init_cfg=dict(type='StrictPretrained', checkpoint=f'timm/{WEIGHTS_NAME}'),
    )
    return write_config(
        f'model = dict(backbone={backbone}, decode_head=dict(in_channels=16))',
        'train_cfg = dict(max_iters=1)',
    )


def get_mean(model):
    return model.data_preprocessor.mean.flatten().tolist()


def test_every_loader_uses_pretrained_statistics(run_training, config):
    run_training(config=config)
    resumed = run_training({'train_cfg.max_iters': 2}, config=config, resume=True)
    checkpoint = run_training(
        {'load_from': str(resumed.checkpoint)}, config=config
    ).checkpoint
    stored_config = torch.load(checkpoint)['meta']['mmseg_ext']['config']
    assert stored_config['model']['data_preprocessor']['std'] == [127.5] * 3
    for model in (
        load_model(checkpoint),
        load_model(checkpoint, config=config),
        init_model(str(config), str(checkpoint), device='cpu'),
    ):
        assert get_mean(model) == [127.5] * 3
        assert model.data_preprocessor.std.flatten().tolist() == [127.5] * 3


def test_training_keeps_explicit_statistics(run_training, config):
    result = run_training({'model.data_preprocessor.mean': [1, 2, 3]}, config=config)
    assert get_mean(load_model(result.checkpoint)) == [1, 2, 3]


def test_resume_keeps_statistics_of_checkpoint(run_training, config):
    run_training({'model.backbone.init_cfg': None}, config=config)
    result = run_training({'train_cfg.max_iters': 2}, config=config, resume=True)
    assert get_mean(load_model(result.checkpoint)) == pytest.approx(IMAGENET_MEAN)
