import argparse
import csv

import numpy as np
import pytest
import torch

from mmseg_ext import InputError, convert_hanet_checkpoint, load_model

pytestmark = pytest.mark.real_data

CONFIG = 'hanet-released_r101-d8_4xb2-40k_cityscapes-768x768'


@pytest.fixture(scope='module')
def original_checkpoint(test_data, tmp_path_factory):
    """A path and state dict with the authors' keys, each filled with its row index."""
    with open(test_data / 'reference/hanet_r101_os8_keys.tsv') as file:
        rows = list(csv.DictReader(file, delimiter='\t'))
    state_dict = {}
    for row_index, row in enumerate(rows):
        shape = (
            [] if row['shape'] == 'scalar' else list(map(int, row['shape'].split('x')))
        )
        state_dict[f'module.{row["key"]}'] = torch.tensor(float(row_index)).expand(
            shape
        )
    state_dict['module.criterion.weight'] = torch.ones(19)
    path = tmp_path_factory.mktemp('authors') / 'original.pth'
    extras = dict(mean_iu=np.float64(0.8), command=argparse.Namespace(lr=0.01))
    torch.save(
        dict(state_dict=state_dict, **extras),
        path,
        _use_new_zipfile_serialization=False,
    )
    return path, state_dict


def test_conversion_maps_every_tensor_once(cli, original_checkpoint, tmp_path):
    path, original = original_checkpoint
    cli('convert-hanet', CONFIG, path, '--out', tmp_path / 'converted.pth')
    model = load_model(tmp_path / 'converted.pth')
    row_indices = {
        key: int(tensor.max())
        for key, tensor in model.state_dict().items()
        if 'gain' not in key
    }
    assert sorted(row_indices.values()) == list(range(765))
    # These have equal shapes, so validation would not detect swapped names.
    for name, original_name in {
        'aspp.pooled.0.conv': 'aspp.img_conv.0',
        'aspp.pointwise.0.conv': 'aspp.features.0.0',
        'aspp.dilated.0.conv': 'aspp.features.1.0',
        'aspp.dilated.2.bn': 'aspp.features.3.1',
        'project.bn': 'bot_aspp.1',
        'decoder.1.bn': 'final1.4',
    }.items():
        expected = original[f'module.{original_name}.weight'].max()
        assert row_indices[f'decode_head.{name}.weight'] == expected
    assert model.dataset_meta['classes'][0] == 'road'


def test_conversion_does_not_overwrite_file(original_checkpoint):
    path, _ = original_checkpoint
    with pytest.raises(InputError, match='exists'):
        convert_hanet_checkpoint(CONFIG, path, path)


@pytest.mark.parametrize(
    ('config', 'message'),
    [
        (CONFIG.replace('d8', 'd16'), 'reduction 64, but the config has 32'),
        (CONFIG.replace('-released', ''), r'backbone\.stem\.0\.weight'),
        (CONFIG.replace('hanet', 'deeplabv3plus'), r'unexpected keys: gates\.0'),
    ],
)
def test_conversion_rejects_different_model(
    original_checkpoint, tmp_path, config, message
):
    path, _ = original_checkpoint
    with pytest.raises(InputError, match=message):
        convert_hanet_checkpoint(config, path, tmp_path / 'converted.pth')
    assert list(tmp_path.iterdir()) == []
