import contextlib
import gc
import io
import os
import socket
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import mmengine.config.config
import numpy as np
import pytest
import torch
from filelock import FileLock
from hypothesis import settings
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import init_default_scope
from support import QUICK_CONFIG, SHORT_RUN

from mmseg_ext.cli import main
from mmseg_ext.datasets.synthetic import write_street_scenes

settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=40)
settings.load_profile('seeded')
# Comparisons of two paths need float32, and not the GPU's shorter TF32.
torch.backends.cudnn.allow_tf32 = False
if 'PYTEST_XDIST_WORKER' in os.environ:
    os.environ['OMP_NUM_THREADS'] = '1'
    torch.set_num_threads(1)


def pytest_collection_finish():
    # MMEngine collects garbage per dataset, which would traverse every import.
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()


@pytest.fixture(autouse=True, scope='session')
def _skip_repeated_formatting():
    """Cache yapf's output, since each run formats one config five times."""
    format_code, results = mmengine.config.config.FormatCode, {}

    def format_cached(text, **options):
        if text not in results:
            results[text] = format_code(text, **options)
        return results[text]

    with mock.patch.object(mmengine.config.config, 'FormatCode', format_cached):
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker('gpu') and not torch.cuda.is_available():
        pytest.skip('requires a GPU')


@pytest.fixture(autouse=True, scope='session')
def _isolate_user_directories(tmp_path_factory):
    os.environ['MMSEG_EXT_CACHE'] = str(tmp_path_factory.mktemp('cache'))
    os.environ['XDG_STATE_HOME'] = str(tmp_path_factory.mktemp('state'))


@pytest.fixture(autouse=True)
def _reset_global_state():
    init_default_scope('mmseg')
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture(scope='session')
def test_data():
    directory = os.environ.get('MMSEG_EXT_TEST_DATA')
    if not directory:
        pytest.skip('MMSEG_EXT_TEST_DATA does not name a directory of real data')
    return Path(directory).resolve()


@pytest.fixture(scope='session')
def cli():
    """Run `mmseg-ext` in this process."""
    from mmseg.visualization import SegLocalVisualizer

    def run(*args, code=0):
        # MMEngine shares these by name, and two runs in one second have one name.
        for shared in (MMLogger, MessageHub, SegLocalVisualizer):
            shared._instance_dict.clear()
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main([str(arg) for arg in args])
        assert status == code, err.getvalue()
        return SimpleNamespace(out=out.getvalue(), err=err.getvalue())

    return run


@pytest.fixture(scope='session')
def create_shared_directory(tmp_path_factory):
    """A function that fills a directory once per test run, for all xdist workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if 'PYTEST_XDIST_WORKER' in os.environ else root

    def create_directory(name, fill_directory):
        directory, marker = root / name, root / f'{name}.complete'
        with FileLock(root / f'{name}.lock'):
            if not marker.exists():
                directory.mkdir(exist_ok=True)
                fill_directory(directory)
                marker.touch()
        return directory

    return create_directory


@pytest.fixture(scope='session')
def scenes(create_shared_directory):
    return create_shared_directory(
        'scenes', lambda root: write_street_scenes(root, train=8, val=3, size=(70, 90))
    )


@pytest.fixture(scope='session')
def trained_run(cli, scenes, create_shared_directory):
    """A short run of the quick config, which tests must not change."""

    def train_model(work_dir):
        result = cli(
            *('train', QUICK_CONFIG, '--data-root', scenes, '--work-dir', work_dir),
            *('--cfg-options', 'train_cfg.max_iters=60'),
            'default_hooks.logger.interval=1',
        )
        (work_dir / 'stdout.txt').write_bytes(result.out.encode())

    work_dir = create_shared_directory('trained', train_model)
    return SimpleNamespace(
        work_dir=work_dir,
        checkpoint=work_dir / 'iter_60.pth',
        out=(work_dir / 'stdout.txt').read_bytes().decode(),
    )


@pytest.fixture
def run_train_command(cli, scenes, tmp_path):
    """Train for a few steps, into `tmp_path / 'work'`."""

    def run(*options, flags=(), config=QUICK_CONFIG, data=scenes, code=0):
        return cli(
            *('train', config, '--data-root', data, '--work-dir', tmp_path / 'work'),
            *(*flags, '--cfg-options', *SHORT_RUN, *options),
            code=code,
        )

    return run


@pytest.fixture
def run_test_command(cli, scenes, trained_run, tmp_path):
    """Test the trained checkpoint, or another."""

    def run(
        *flags,
        config=QUICK_CONFIG,
        checkpoint=trained_run.checkpoint,
        data=scenes,
        code=0,
    ):
        return cli(
            *('test', config, checkpoint, '--data-root', data),
            *('--work-dir', tmp_path / 'scores', *flags),
            *('--cfg-options', 'test_dataloader.num_workers=0'),
            code=code,
        )

    return run


@pytest.fixture
def port():
    with socket.create_server(('127.0.0.1', 0)) as server:
        return str(server.getsockname()[1])
