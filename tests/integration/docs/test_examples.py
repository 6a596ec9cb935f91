"""Run the code examples of the manual."""

import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmseg.registry import DATASETS, MODELS
from support import ROOT, read_image, save_image

from mmseg_ext import Predictor
from mmseg_ext.checkpoints.reader import read_checkpoint
from mmseg_ext.datasets import annotations
from mmseg_ext.datasets.validation.validator import validate_dataset
from mmseg_ext.inference import backends
from mmseg_ext.inference.backends import registry as backend_registry

CROP_SIZE = (48, 64)


def read_examples(page_name, language='python'):
    """Return the code blocks in `language` of each section, by section title."""
    text = (ROOT / f'docs/{page_name}.md').read_text(encoding='utf-8')
    sections = (section.partition('\n') for section in re.split(r'\n##+ ', text))
    return {
        title: blocks
        for title, _, body in sections
        if (blocks := re.findall(rf'(?s)```{language}\n(.*?)```', body))
    }


CONFIG_EXAMPLES = [
    pytest.param(source, id=title)
    for page_name in ('blocks', 'speed')
    for title, blocks in read_examples(page_name).items()
    for source in blocks
    if title != 'PyTorch modules'
]


@pytest.fixture
def add_module(tmp_path, monkeypatch):
    """A function that adds a module to a package for the duration of the test."""
    module_names = []

    def add_module(package, name, source):
        (tmp_path / f'{name}.py').write_text(source)
        monkeypatch.setattr(package, '__path__', [*package.__path__, str(tmp_path)])
        module_names.append(f'{package.__name__}.{name}')
        importlib.invalidate_caches()

    yield add_module
    for module_name in module_names:
        sys.modules.pop(module_name, None)


def test_layer_example_returns_finite_values():
    (source,) = read_examples('blocks')['PyTorch modules']
    namespace = {}
    exec(source, namespace)
    assert namespace['gated'].isfinite().all()


@pytest.mark.parametrize('source', CONFIG_EXAMPLES)
def test_config_example_trains_and_predicts(source, tmp_path):
    image = np.random.randint(256, size=(32, 64, 3))
    save_image(tmp_path / 'leftImg8bit/train/a_leftImg8bit.png', image)
    for suffix in ('labelIds', 'labelTrainIds'):
        save_image(tmp_path / f'gtFine/train/a_gtFine_{suffix}.png', image[..., 0] % 19)
    (tmp_path / 'example.py').write_text(source)
    cfg = Config.fromfile(tmp_path / 'example.py')
    cfg.model.data_preprocessor.size = CROP_SIZE
    for transform in cfg.train_dataloader.dataset.pipeline:
        if 'crop_size' in transform:
            transform.crop_size = CROP_SIZE
    dataset_config = dict(cfg.train_dataloader.dataset, data_root=str(tmp_path))
    dataset = DATASETS.build(dataset_config)
    model = revert_sync_batchnorm(MODELS.build(cfg.model))

    batch = model.data_preprocessor(pseudo_collate([dataset[0], dataset[0]]), True)
    model.parse_losses(model(**batch, mode='loss'))[0].backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    (prediction,) = model.eval()(batch['inputs'][:1], mode='predict')
    assert prediction.pred_sem_seg.shape == CROP_SIZE


def test_backend_example_reproduces_released_mask(add_module, tmp_path, monkeypatch):
    pytest.importorskip('onnxruntime')
    (source,) = read_examples('architecture')['Add a backend']
    (registry_line,) = read_examples('architecture', 'text')['Add a backend']
    add_module(backends, 'ort_format', source)
    entries = eval(f'[{registry_line}]', vars(backend_registry))
    monkeypatch.setattr(
        backend_registry, 'BACKENDS', [*entries, *backend_registry.BACKENDS]
    )
    released = ROOT / 'tests/released/format1'
    module = importlib.import_module(f'{backends.__name__}.ort_format')
    module.convert_onnx_file(released / 'shapes.onnx', tmp_path / 'shapes.ort')

    predictor = Predictor(tmp_path / 'shapes.ort')
    mask = predictor(released / 'images/00.png').mask
    assert predictor.engine == 'ORT format'
    assert (mask == read_image(released / 'expected_masks/00.png')).mean() > 0.999


def test_reader_example_loads_polygons(add_module, tmp_path, monkeypatch):
    title = 'Add an annotation reader'
    source, config_source = read_examples('architecture')[title]
    (registry_line,) = read_examples('architecture', 'text')[title]
    (annotation,) = read_examples('architecture', 'json')[title]
    add_module(annotations, 'polygon_json', source)
    ((name, import_path),) = eval(f'{{{registry_line}}}').items()
    monkeypatch.setitem(annotations.ANNOTATION_READERS, name, import_path)
    monkeypatch.chdir(tmp_path)
    save_image(Path('data/polygons/images/a.png'), np.zeros((48, 64, 3)))
    Path('data/polygons/annotations').mkdir()
    Path('data/polygons/annotations/a.json').write_text(annotation)

    namespace = {}
    exec(config_source, namespace)
    dataset = DATASETS.build(namespace['dataset'])
    expected_labels = np.zeros((48, 64))
    expected_labels[8:31, 8:41] = 1
    assert dataset.metainfo['classes'] == ('background', 'car')
    assert not validate_dataset(dataset).issues
    np.testing.assert_array_equal(
        dataset[0]['data_samples'].gt_sem_seg.data[0], expected_labels
    )


def test_model_example_trains_and_predicts(run_train_command, tmp_path, monkeypatch):
    head_source, config_source = read_examples('architecture')['Add a model']
    (tmp_path / 'my_head.py').write_text(head_source)
    (tmp_path / 'my_model.py').write_text(config_source)
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = tmp_path / 'work/iter_1.pth'
    try:
        run_train_command('train_cfg.max_iters=1', config=tmp_path / 'my_model.py')
        predictor = Predictor(checkpoint, allow_imports=True, compile=False)
    finally:
        MODELS.module_dict.pop('RAMCBAMHead', None)
        sys.modules.pop('my_head', None)
    weights = read_checkpoint(checkpoint)['state_dict']
    assert 'decode_head.refine.1.conv.weight' in weights
    assert predictor(np.zeros((*CROP_SIZE, 3), np.uint8)).mask.shape == CROP_SIZE
