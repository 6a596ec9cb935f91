"""Signals, the work directory lock, and runs with several ranks."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest
import torch
from engine_support import read_state_dict
from support import ROOT, SHORT_RUN, parse_miou, read_logged_values, run_python

from mmseg_ext import InputError

TRAIN = sys.executable, ROOT / 'tools/train.py'
DIST_TRAIN = 'bash', ROOT / 'tools/dist_train.sh'
DIST_TEST = 'bash', ROOT / 'tools/dist_test.sh'
ENDLESS = '--cfg-options', 'train_cfg.max_iters=100000', 'train_cfg.val_interval=100000'
ENDLESS += ('default_hooks.checkpoint.interval=100000',)
TIMEOUT_SECONDS = 180

pytestmark = pytest.mark.slow
requires_no_gpu = pytest.mark.skipif(
    torch.cuda.is_available(), reason='requires CPU ranks and deterministic kernels'
)


@pytest.fixture
def path_flags(scenes, work_dir):
    return '--data-root', scenes, '--work-dir', work_dir


@contextmanager
def start_process(*command, **environment):
    with subprocess.Popen(
        list(map(str, command)),
        env={**os.environ, 'PYTHON': sys.executable, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            # torchrun's workers are in other sessions, and it forwards SIGTERM.
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(40)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_until_training(process):
    output = ''
    timer = threading.Timer(TIMEOUT_SECONDS, process.terminate)
    timer.start()
    try:
        for line in process.stdout:
            output += line
            if 'Iter(train)' in line:
                return output
    finally:
        timer.cancel()
    pytest.fail(output[-4000:])


def wait_for_exit(*processes, exit_code=0):
    """Return the remaining output of `processes`, which must exit with `exit_code`."""
    output = ''.join(
        process.communicate(timeout=TIMEOUT_SECONDS)[0] for process in processes
    )
    assert {process.returncode for process in processes} == {exit_code}, output[-4000:]
    return output


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob('[!.]*')}


@requires_no_gpu
def test_resume_after_sigkill_equals_uninterrupted_run():
    # The script kills one run in each of three phases, and fails if weights differ.
    output = run_python(ROOT / 'benchmarks/survive_kills.py', '--kills', 3).stdout
    assert len(output.splitlines()) == 3


def test_work_directory_is_locked_until_sigkill(
    run_training, tiny_config, path_flags, work_dir
):
    command = *TRAIN, tiny_config, *path_flags, *ENDLESS
    with start_process(*command, 'train_dataloader.num_workers=1') as process:
        read_until_training(process)
        os.killpg(process.pid, signal.SIGSTOP)
        expected = read_modification_times(work_dir)
        with pytest.raises(InputError, match=f'{work_dir} is locked'):
            run_training()
        assert read_modification_times(work_dir) == expected
        # The loader worker outlives its parent, and must not keep the lock.
        process.kill()
        process.wait()
        assert run_training().checkpoint == work_dir / 'iter_4.pth'


def test_sigterm_saves_checkpoint_with_forkserver_workers(
    tiny_config, path_flags, work_dir
):
    options = (
        'env_cfg.mp_cfg.mp_start_method=forkserver',
        'train_dataloader.num_workers=1',
    )
    with start_process(*TRAIN, tiny_config, *path_flags, *ENDLESS, *options) as process:
        read_until_training(process)
        os.killpg(process.pid, signal.SIGTERM)
        output = wait_for_exit(process, exit_code=143)
    assert 'Traceback' not in output
    (path,) = work_dir.glob('iter_*.pth')
    assert 'optimizer' in torch.load(path)


@requires_no_gpu
@pytest.mark.distributed
def test_sigterm_to_every_process_stops_two_ranks(
    tiny_config, path_flags, work_dir, port
):
    command = *TRAIN, tiny_config, *path_flags, '--launcher=pytorch', *ENDLESS
    command += ('train_dataloader.num_workers=1',)
    job = dict(WORLD_SIZE='2', MASTER_ADDR='127.0.0.1', MASTER_PORT=port)
    with ExitStack() as stack:
        ranks = [
            stack.enter_context(
                start_process(*command, RANK=rank, LOCAL_RANK=rank, **job)
            )
            for rank in '01'
        ]
        read_until_training(ranks[0])
        for rank in ranks:
            os.killpg(rank.pid, signal.SIGTERM)
        output = wait_for_exit(*ranks, exit_code=143)
    (path,) = work_dir.glob('iter_*.pth')
    assert f'saved at iteration {torch.load(path)["meta"]["iter"]}' in output


@pytest.fixture
def node_prefixes(tmp_path):
    """Command prefixes for two linked nodes whose host name resolves to 127.0.1.1."""
    names = [f'mmseg-{uuid.uuid4().hex[:8]}' for _ in range(2)]
    commands = [f'netns add {name}' for name in names]
    commands += [f'-n {names[0]} link add eth0 type veth peer eth0 netns {names[1]}']
    for index, name in enumerate(names, 1):
        commands += [f'-n {name} addr add 192.0.2.{index}/24 dev eth0']
        commands += [f'-n {name} link set {device} up' for device in ('lo', 'eth0')]
    hosts = tmp_path / 'hosts'
    hosts.write_text('127.0.0.1 localhost\n127.0.1.1 node\n')
    setup = f'hostname node && mount --bind "{hosts}" /etc/hosts && exec "$@"'
    if not (shutil.which('ip') and shutil.which('unshare')):
        pytest.skip('network namespaces require the ip and unshare commands')
    try:
        for command in commands:
            result = subprocess.run(['ip', *command.split()], capture_output=True)
            if result.returncode:
                pytest.skip(f'cannot create network namespaces: {result.stderr}')
        yield [
            ['ip', 'netns', 'exec', name, 'unshare', '-um', 'sh', '-c', setup, 'sh']
            for name in names
        ]
    finally:
        for name in names:
            subprocess.run(['ip', 'netns', 'delete', name], capture_output=True)


@requires_no_gpu
@pytest.mark.distributed
def test_sigterm_to_one_node_stops_both(
    node_prefixes, tiny_config, path_flags, work_dir
):
    command = *DIST_TRAIN, tiny_config, 1, *path_flags, *ENDLESS
    job = dict(NNODES='2', MASTER_ADDR='192.0.2.1')
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(start_process(*prefix, *command, NODE_RANK=rank, **job))
            for rank, prefix in zip('01', node_prefixes, strict=True)
        ]
        read_until_training(nodes[0])
        nodes[1].terminate()
        wait_for_exit(*nodes, exit_code=143)
    (path,) = work_dir.glob('iter_*.pth')
    assert torch.load(path)['meta']['iter'] % 4 == 0


@requires_no_gpu
@pytest.mark.distributed
def test_training_on_two_nodes_matches_single_process_evaluation(
    run_evaluation, tiny_config, path_flags, work_dir, port
):
    command = *DIST_TRAIN, tiny_config, 1, *path_flags, '--auto-scale-lr'
    command += '--cfg-options', 'val_evaluator.type=ExactIoUMetric'
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(
                start_process(*command, NNODES='2', NODE_RANK=rank, PORT=port)
            )
            for rank in '01'
        ]
        output = wait_for_exit(*nodes)
    assert 'Grad strides' not in output
    assert 'broadcast_buffers' not in output
    # The total batch size is 4, and base_batch_size is 6.
    assert read_logged_values(work_dir, 'lr')[0] == pytest.approx(8e-3 * 4 / 6)
    assert run_evaluation(work_dir / 'iter_4.pth').metrics['mIoU'] == parse_miou(output)


@requires_no_gpu
@pytest.mark.distributed
def test_two_ranks_count_three_images_once(
    run_evaluation, tiny_config, tiny_run, path_flags, work_dir, tmp_path, port
):
    command = *DIST_TEST, tiny_config, tiny_run.checkpoint, 2, *path_flags
    with start_process(*command, '--out', tmp_path / 'masks', PORT=port) as process:
        output = wait_for_exit(process)
    expected = run_evaluation()
    assert parse_miou(output) == expected.metrics['mIoU']
    (path,) = work_dir.glob('*/confusion_matrix.csv')
    matrix = np.loadtxt(path, int, delimiter=',', skiprows=1, usecols=range(1, 12))
    assert matrix.tolist() == expected.confusion_matrix.tolist()
    assert len(list(tmp_path.glob('masks/*.png'))) == 3


@requires_no_gpu
@pytest.mark.distributed
@pytest.mark.filterwarnings('error:.*broadcast_buffers:FutureWarning')
def test_distributed_training_creates_one_process_group(
    run_training, monkeypatch, port
):
    environment = dict(RANK='0', LOCAL_RANK='0', WORLD_SIZE='1', MKL_NUM_THREADS='1')
    environment.update(MASTER_ADDR='127.0.0.1', MASTER_PORT=port)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    try:
        result = run_training(launcher='pytorch')
        assert torch.distributed.get_pg_count() == 1
    finally:
        torch.distributed.destroy_process_group()
    assert result.checkpoint.name == 'iter_4.pth'


@pytest.mark.gpu
@pytest.mark.distributed
def test_training_through_nccl_updates_weights(path_flags, work_dir, port):
    command = *DIST_TRAIN, 'hanet_dcf-deeplab_1xb10-4k_camvid-360x480', 1, *path_flags
    command += '--cfg-options', *SHORT_RUN, 'model.backbone.init_cfg=None'
    command += 'default_hooks.checkpoint.interval=2', 'default_hooks.logger.interval=1'
    with start_process(*command, PORT=port) as process:
        wait_for_exit(process)
    losses = read_logged_values(work_dir, 'loss')
    assert np.isfinite(losses).tolist() == [True] * 4
    before, after = (
        read_state_dict(work_dir / name)['decode_head.conv_seg.weight']
        for name in ('iter_2.pth', 'iter_4.pth')
    )
    assert not torch.equal(before, after)
