"""The behavior that `Backend` requires, for every entry of the registry."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from inference_support import compute_agreement

from mmseg_ext import InputError, load_model
from mmseg_ext.inference import backends
from mmseg_ext.inference.backends.base import Backend, BackendOptions
from mmseg_ext.inference.backends.registry import BACKENDS, select_backend
from mmseg_ext.inference.forward_spec import ForwardSpec, run_eager_forward
from mmseg_ext.inference.model import InferenceModel
from mmseg_ext.inference.model_source import ModelFormat, resolve_model_source
from mmseg_ext.inference.pipeline import InferencePipeline

pytestmark = pytest.mark.usefixtures('compilation_cache')

SIZE = (70, 90)
MASK_SPEC = ForwardSpec(SIZE, SIZE, SIZE)
LOGITS_SPEC = ForwardSpec(SIZE, SIZE)
# Reduced precision changes pixels at class boundaries.
MIN_AGREEMENT = 0.99


def create_model_file(entry, onnx_path, directory):
    """Return a file for `entry`, from its module's optional `convert_onnx_file`."""
    module = pytest.importorskip(
        f'{backends.__name__}.{entry.module_name}', exc_type=ImportError
    )
    if '.onnx' in entry.suffixes:
        return onnx_path
    if not hasattr(module, 'convert_onnx_file'):
        pytest.skip(f'{module.__name__} has no convert_onnx_file')
    path = directory / f'model{entry.suffixes[0]}'
    module.convert_onnx_file(onnx_path, path)
    return path


@pytest.fixture(
    scope='module',
    params=[
        pytest.param(
            entry,
            id=entry.module_name,
            marks=[pytest.mark.gpu] if entry.device_type == 'cuda' else [],
        )
        for entry in BACKENDS
    ],
)
def backend(request, trained_run, tmp_path_factory):
    entry = request.param
    if entry.platform not in (None, sys.platform):
        pytest.skip(f'requires {entry.platform}')
    if entry.suffixes:
        onnx_path = request.getfixturevalue('onnx_path')
        model = create_model_file(entry, onnx_path, tmp_path_factory.mktemp('model'))
        assert resolve_model_source(model).format is ModelFormat.EXPORTED
        assert select_backend(model, 'cpu', compile=True) is entry
    else:
        model = load_model(trained_run.checkpoint)
    options = BackendOptions(device=entry.device_type or 'cpu')
    return entry.create_backend(model, options)


@pytest.fixture(scope='module')
def reference_network(trained_run):
    return InferenceModel(load_model(trained_run.checkpoint))


@pytest.fixture
def batch(images):
    return torch.from_numpy(np.stack(images))


def test_backend_implements_protocol(backend):
    assert isinstance(backend, Backend)
    assert isinstance(backend.name, str)


def test_backend_metadata_matches_checkpoint(backend, eager_predictor):
    expected = eager_predictor.metadata
    assert backend.metadata.class_metadata == expected.class_metadata
    assert backend.metadata.channel_count == expected.channel_count


def test_run_batch_returns_reference_logits(backend, reference_network, batch):
    if not backend.capabilities.returns_logits:
        pytest.skip('the backend returns no logits')
    actual = backend.run_batch(LOGITS_SPEC, batch).cpu()
    expected = run_eager_forward(reference_network, LOGITS_SPEC, batch)
    torch.testing.assert_close(actual, expected, atol=2e-2, rtol=2e-2)


@pytest.mark.parametrize('prepare', [False, pytest.param(True, marks=pytest.mark.slow)])
def test_run_batch_returns_reference_mask(backend, reference_network, batch, prepare):
    if prepare:
        backend.prepare_shape(MASK_SPEC, batch[:1])
    actual = backend.run_batch(MASK_SPEC, batch).cpu()
    expected = run_eager_forward(reference_network, MASK_SPEC, batch)
    assert actual.dtype == torch.uint8
    assert compute_agreement(actual, expected) > MIN_AGREEMENT


def test_run_batch_accepts_noncontiguous_images(backend, batch):
    strided = batch[:1].repeat_interleave(2, dim=2)[:, :, ::2]
    actual, expected = (backend.run_batch(MASK_SPEC, x) for x in (strided, batch[:1]))
    assert compute_agreement(actual.cpu(), expected.cpu()) > MIN_AGREEMENT


def test_run_batch_keeps_outputs_of_threads_separate(backend, reference_network, batch):
    inputs = batch.split(1) * 4
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: backend.run_batch(MASK_SPEC, x), inputs))
    expected = run_eager_forward(reference_network, MASK_SPEC, batch)
    for index, actual in enumerate(outputs):
        reference = expected[index % len(batch)]
        assert compute_agreement(actual[0].cpu(), reference) > MIN_AGREEMENT


def test_pipeline_resizes_image_for_backend(backend, eager_predictor, images):
    image = images[0].repeat(3, axis=0).repeat(3, axis=1)
    actual = InferencePipeline(backend).segment_image(image).mask[0].cpu()
    assert compute_agreement(actual, eager_predictor(image).mask) > MIN_AGREEMENT


@pytest.mark.parametrize(
    'entry',
    [entry for entry in BACKENDS if entry.suffixes],
    ids=lambda e: e.module_name,
)
def test_backend_rejects_invalid_file_by_name(entry, tmp_path):
    path = tmp_path / f'invalid{entry.suffixes[0]}'
    path.write_bytes(b'not a model')
    with pytest.raises(InputError, match=path.name):
        entry.create_backend(path, BackendOptions())
