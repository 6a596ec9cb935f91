"""The effects of importing the package in a new interpreter."""

import pytest
from support import UPSTREAM_ROOT, run_python

pytestmark = pytest.mark.slow

IMPORT_PLUGIN = """
import sys
from mmseg_ext import Predictor
print(*sys.modules)
"""
# Without the plugin, MMSeg requires these under mmcv-lite and Python 3.14.
MINIMAL_PATCHES = """
import pkgutil, sys
pkgutil.find_loader = lambda name: None
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock
sys.modules['mmcv._ext'] = MagicMock(__spec__=ModuleSpec('mmcv._ext', None))
"""
PROGRAM = f"""
import sys, torch
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.structures import PixelData
from mmseg.registry import METRICS, MODELS
from mmseg.structures import SegDataSample
from mmseg.utils import register_all_modules

register_all_modules()
torch.manual_seed(0)
cfg = Config.fromfile({str(UPSTREAM_ROOT / 'configs/_base_/models/fast_scnn.py')!r})
cfg.model.data_preprocessor.size = (64, 64)
model = revert_sync_batchnorm(MODELS.build(cfg.model))
model.init_weights()
optimizer = torch.optim.SGD(model.parameters(), 0.1)

def create_batch():
    shapes = dict(ori_shape=(64, 64), img_shape=(64, 64))
    labels = [PixelData(data=torch.randint(19, (1, 64, 64))) for _ in range(2)]
    samples = [SegDataSample(gt_sem_seg=mask, metainfo=shapes) for mask in labels]
    return dict(inputs=list(torch.randint(256, (2, 3, 64, 64))), data_samples=samples)

values = []
for _ in range(3):
    data = model.data_preprocessor(create_batch(), True)
    loss, _ = model.parse_losses(model(**data, mode='loss'))
    loss.backward()
    optimizer.step()
    values.append(loss.item())
metric = METRICS.build(dict(type='IoUMetric'))
metric.dataset_meta = dict(classes=list('abcdefghijklmnopqrs'))
results = model.eval().test_step(create_batch())
metric.process({{}}, [result.to_dict() for result in results])
values += [metric.evaluate(2), results[0].seg_logits.data.sum().item()]
print('mmseg_ext' in sys.modules, values)
"""


@pytest.fixture(scope='module')
def plugin_output():
    """The modules that importing `Predictor` loads, and the results of `PROGRAM`."""
    lines = run_python('-c', IMPORT_PLUGIN + PROGRAM).stdout.splitlines()
    return set(lines[0].split()), lines[-1]


def test_import_does_not_change_upstream_results(plugin_output):
    _, actual = plugin_output
    expected = run_python('-c', MINIMAL_PATCHES + PROGRAM).stdout.splitlines()[-1]
    assert 'mIoU' in expected
    assert actual == expected.replace('False', 'True', 1)
    assert actual != expected


def test_predictor_import_loads_only_modules_for_registration(plugin_output):
    module_names, _ = plugin_output
    assert 'mmseg_ext.engine.runner' in module_names
    deferred_names = (
        *('analysis', 'autoconfig', 'cli', 'export'),
        *('checkpoints.hanet_conversion', 'checkpoints.publishing'),
        *('engine.dataset_check', 'engine.evaluation', 'engine.training'),
    )
    assert module_names & {f'mmseg_ext.{name}' for name in deferred_names} == set()
    assert module_names & {'av', 'onnx', 'onnxruntime'} == set()


def test_import_supports_compiled_mmcv_and_transformers_5(tmp_path):
    (tmp_path / '_ext.py').write_text('def __getattr__(name): return "compiled"\n')
    for name, version in (('transformers', '5.0.0'), ('pycocotools', '2.0.8')):
        (directory := tmp_path / f'{name}-{version}.dist-info').mkdir()
        metadata = f'Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n'
        (directory / 'METADATA').write_text(metadata)
    program = (
        f'import sys, mmcv; mmcv.__path__.append({str(tmp_path)!r});'
        'import mmseg_ext, mmpretrain.models;'
        'print(sys.modules["mmcv._ext"].nms, mmpretrain.models.ResNet.__name__)'
    )
    assert run_python('-c', program, cwd=tmp_path).stdout == 'compiled ResNet\n'
