import json
import shutil
import sys

import numpy as np
import onnx
import pytest
import torch
from inference_support import FORMAT_1, RELEASED_CHECKPOINT
from support import read_image

from mmseg_ext import InputError, Predictor
from mmseg_ext.analysis.benchmark import BenchmarkCase, create_benchmark_cases
from mmseg_ext.inference import backends
from mmseg_ext.inference.backends import aot_inductor, registry
from mmseg_ext.inference.backends.registry import BackendEntry, select_backend

ONNX_PATH = FORMAT_1 / 'shapes.onnx'
IMAGE_PATH = FORMAT_1 / 'images/00.png'
EXAMPLE_BACKEND = """
import onnxruntime

from .exported import ExportedGraphBackend


class ExampleBackend(ExportedGraphBackend):
    name = 'Example'

    def __init__(self, path, options):
        self._session = onnxruntime.InferenceSession(path.read_bytes())
        properties = self._session.get_modelmeta().custom_metadata_map
        output_names = [output.name for output in self._session.get_outputs()]
        super().__init__(path, properties, output_names)

    def compute_output(self, output_name, images):
        return self._session.run([output_name], dict(image=images))[0]
"""


@pytest.mark.parametrize(
    ('device', 'compile', 'platform', 'expected'),
    [
        ('cpu', True, 'linux', 'aot_inductor'),
        ('cpu', True, 'darwin', 'eager'),
        ('cpu', False, 'linux', 'eager'),
        ('cuda:1', True, 'linux', 'cuda_graph'),
        ('cuda', False, 'linux', 'eager'),
        ('mps', True, 'darwin', 'eager'),
    ],
)
def test_select_backend_matches_device(
    monkeypatch, device, compile, platform, expected
):
    with monkeypatch.context() as patch:
        patch.setattr(sys, 'platform', platform)
        entry = select_backend(torch.nn.Identity(), device, compile=compile)
    assert entry.module_name == expected


def test_backend_requires_only_module_and_registry_entry(tmp_path, monkeypatch):
    (tmp_path / 'example.py').write_text(EXAMPLE_BACKEND)
    monkeypatch.setattr(backends, '__path__', [*backends.__path__, str(tmp_path)])
    entry = BackendEntry('example', 'ExampleBackend', suffixes=('.example',))
    monkeypatch.setattr(registry, 'BACKENDS', [entry, *registry.BACKENDS])
    path = str(shutil.copy(ONNX_PATH, tmp_path / 'model.example'))
    predictor = Predictor(path)
    assert predictor.engine == 'Example'
    expected = read_image(FORMAT_1 / 'expected_masks/00.png')
    np.testing.assert_array_equal(predictor(IMAGE_PATH).mask, expected)
    assert create_benchmark_cases([path], ['stock']) == [BenchmarkCase(path, 'tuned')]


@pytest.mark.skipif(sys.platform != 'linux', reason='requires AOTInductor')
@pytest.mark.parametrize(
    ('remaining_count', 'expected_build_count'), [(None, 1), (10**9, 1), (2, 0)]
)
def test_aot_backend_builds_in_background_when_workload_is_large(
    monkeypatch, remaining_count, expected_build_count
):
    builds = []

    class PendingBuild:
        def __init__(self, request):
            pass

        def start(self):
            builds.append(self)

        def is_alive(self):
            return True

    monkeypatch.setattr(aot_inductor, 'BuildThread', PendingBuild)
    monkeypatch.setattr(aot_inductor, '_MIN_ELAPSED_SECONDS', 0)
    predictor = Predictor(RELEASED_CHECKPOINT, 'cpu')
    predictor.set_remaining_image_count(remaining_count)
    for _ in range(5):
        predictor(IMAGE_PATH)
    assert len(builds) == expected_build_count
    assert predictor.engine == 'eager'


def test_onnx_backend_rejects_truncated_file(tmp_path):
    (tmp_path / 'a.onnx').write_bytes(ONNX_PATH.read_bytes()[:1000])
    with pytest.raises(InputError, match='damaged'):
        Predictor(tmp_path / 'a.onnx')


@pytest.mark.parametrize(
    ('properties', 'message'),
    [
        ({}, 'not written by'),
        (dict(mmseg_ext=json.dumps(dict(format_version=2))), 'Upgrade'),
    ],
)
def test_onnx_backend_rejects_unknown_metadata(tmp_path, properties, message):
    model = onnx.load(ONNX_PATH)
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, tmp_path / 'a.onnx')
    with pytest.raises(InputError, match=message):
        Predictor(tmp_path / 'a.onnx')


def test_onnx_backend_rejects_probabilities_when_not_exported():
    with pytest.raises(InputError, match='--probabilities'):
        Predictor(ONNX_PATH)(IMAGE_PATH, probabilities=True)


def test_predictor_rejects_large_image_when_file_has_no_scale_policy():
    image = np.zeros((32, 2049, 3), np.uint8)
    with pytest.raises(InputError, match='does not record its training resolution'):
        Predictor(ONNX_PATH)(image)
    for resize in (False, 1024):
        assert Predictor(ONNX_PATH, resize=resize)(image).mask.shape == (32, 2049)
