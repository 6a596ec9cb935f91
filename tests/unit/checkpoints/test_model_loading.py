import sys

import pytest
import torch
from inference_support import RELEASED_CHECKPOINT

from mmseg_ext import InputError, load_model
from mmseg_ext.checkpoints.model_loading import build_model, get_image_max_value
from mmseg_ext.config.loading import read_config_file


def save_edited_checkpoint(directory, edit_config):
    checkpoint = torch.load(RELEASED_CHECKPOINT)
    edit_config(checkpoint['meta']['mmseg_ext']['config'])
    torch.save(checkpoint, directory / 'edited.pth')
    return directory / 'edited.pth'


@pytest.mark.parametrize(
    'section',
    [
        dict(type='os.mkdir'),
        dict(type='mmseg.os.mkdir'),
        dict(type='RAMNeck', _scope_='os'),
    ],
)
def test_load_model_rejects_unregistered_type(tmp_path, section):
    neck = dict(section, path=str(tmp_path / 'created'))
    path = save_edited_checkpoint(tmp_path, lambda c: c['model'].update(neck=neck))
    with pytest.raises(InputError, match='not registered'):
        load_model(path)
    assert not (tmp_path / 'created').exists()


def test_load_model_reads_no_file_named_in_config(tmp_path):
    def add_missing_files(config):
        model = config['model']
        model['backbone']['init_cfg'] = dict(type='Pretrained', checkpoint='missing')
        loss = dict(type='CrossEntropyLoss', class_weight='missing.pkl')
        model['decode_head']['loss_decode'] = loss

    model = load_model(save_edited_checkpoint(tmp_path, add_missing_files))
    assert model.backbone.init_cfg is None


def test_load_model_imports_custom_modules_only_when_allowed(tmp_path, monkeypatch):
    (tmp_path / 'my_plugin.py').touch()
    monkeypatch.syspath_prepend(tmp_path)
    path = save_edited_checkpoint(
        tmp_path, lambda c: c.update(custom_imports=dict(imports=['my_plugin']))
    )
    load_model(path)
    assert 'my_plugin' not in sys.modules
    load_model(path, allow_imports=True)
    assert sys.modules.pop('my_plugin')


def test_build_model_sets_unet_padding_and_image_max_value():
    cfg = read_config_file('mmseg::unet-s5-d16_fcn_4xb4-160k_cityscapes-512x1024')
    cfg.model.backbone.base_channels = 4
    cfg.test_dataloader.dataset.image_max_value = 4095
    model = build_model(cfg)
    assert model.data_preprocessor.test_cfg == dict(size_divisor=16)
    assert get_image_max_value(model) == 4095
