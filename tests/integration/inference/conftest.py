import pytest
from support import read_image

from mmseg_ext import Predictor


@pytest.fixture(scope='session')
def images(scenes):
    return [read_image(path) for path in sorted(scenes.glob('val/*'))]


@pytest.fixture(scope='session')
def eager_predictor(trained_run):
    return Predictor(trained_run.checkpoint, 'cpu', compile=False)


@pytest.fixture(scope='session')
def onnx_path(cli, trained_run, create_shared_directory):
    def export_model(directory):
        path = directory / 'model.onnx'
        result = cli('export', trained_run.checkpoint, '--out', path, '--probabilities')
        assert 'agrees with PyTorch' in result.out

    return create_shared_directory('export', export_model) / 'model.onnx'


@pytest.fixture(scope='module')
def compilation_cache(create_shared_directory):
    """A cache for the modules that compile `trained_run`, so that it compiles once."""
    directory = create_shared_directory('compilation_cache', lambda _: None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('MMSEG_EXT_CACHE', str(directory))
        yield
