import io
import pickle
import runpy
import sys
from importlib.metadata import packages_distributions

import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.utils.dl_utils import mmcv_full_available
from mmseg.registry import MODELS


def test_missing_op_fails_only_when_called():
    from mmcv.ops import nms, point_sample

    if mmcv_full_available():
        assert 'mmcv' in packages_distributions()['mmcv']
        pytest.skip('mmcv is compiled')
    assert point_sample(torch.ones(1, 1, 2, 2), torch.full((1, 1, 2), 0.5)).item() == 1
    with pytest.raises(RuntimeError, match="'nms' needs a compiled mmcv"):
        nms(torch.zeros(1, 4), torch.zeros(1), 0.5)


def test_mmpretrain_backbone_builds():
    backbone = MODELS.build(dict(type='mmpretrain.MobileNetV3', arch='small'))
    assert type(backbone).__module__.startswith('mmpretrain.')


@pytest.mark.filterwarnings('ignore:.*found in sys.modules')
@pytest.mark.parametrize(
    ('module_name', 'package_name'),
    [('cv2', 'opencv-python-headless'), ('mmcv', 'mmcv-lite')],
)
def test_import_error_names_package_to_install(monkeypatch, module_name, package_name):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(ImportError, match=package_name):
        runpy.run_module('mmseg_ext.compat.patches')


def test_checkpoint_cannot_read_arbitrary_attribute():
    class AttributeReader:
        def __reduce__(self):
            return getattr, (HistoryBuffer, '__init__')

    file = io.BytesIO()
    torch.save(AttributeReader(), file)
    file.seek(0)
    with pytest.raises((RuntimeError, pickle.UnpicklingError), match='may not read'):
        torch.load(file, weights_only=True)
