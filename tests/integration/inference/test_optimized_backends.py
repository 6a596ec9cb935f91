import pytest
from inference_support import compute_agreement

from mmseg_ext import Predictor, load_model
from mmseg_ext.inference.backends import eager

pytestmark = pytest.mark.usefixtures('compilation_cache')


@pytest.mark.slow
@pytest.mark.parametrize(
    ('device', 'expected_engine'),
    [('cpu', 'compiled'), pytest.param('cuda', 'CUDA graph', marks=pytest.mark.gpu)],
)
def test_warmup_enables_optimized_backend(
    trained_run, eager_predictor, images, device, expected_engine
):
    predictor = Predictor(trained_run.checkpoint, device)
    predictor.warmup(images[0].shape[:2])
    assert predictor.engine == expected_engine
    for image, result in zip(images, predictor(images), strict=True):
        assert compute_agreement(result.mask, eager_predictor(image).mask) > 0.99


@pytest.mark.slow
def test_compiled_library_is_reused_only_for_same_weights_and_precision(
    trained_run, images
):
    def get_first_engine(model, **options):
        predictor = Predictor(model, 'cpu', **options)
        predictor(images[0])
        return predictor.engine

    Predictor(trained_run.checkpoint, 'cpu').warmup(images[0].shape[:2])
    assert get_first_engine(trained_run.checkpoint) == 'compiled'
    assert get_first_engine(trained_run.checkpoint, precision='float32') == 'eager'
    changed_model = load_model(trained_run.checkpoint)
    changed_model.decode_head.conv_seg.bias.data += 1e-3
    assert get_first_engine(changed_model) == 'eager'


@pytest.mark.slow
def test_warmup_warns_and_stays_eager_when_compiler_is_missing(
    trained_run, images, monkeypatch
):
    messages = []
    monkeypatch.setattr(eager, 'print_log', lambda text, *_: messages.append(text))
    monkeypatch.setenv('CXX', '/no/compiler')
    predictor = Predictor(trained_run.checkpoint, 'cpu', precision='float32')
    predictor.warmup((33, 35))
    assert predictor(images[0]).mask.shape == (70, 90)
    assert predictor.engine == 'eager'
    assert len(messages) == 1
    assert messages[0].startswith('The model cannot be compiled')
