"""Graphed training, compared with eager training through the `train` command."""

import os
import subprocess
import sys

import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmseg.registry import HOOKS
from step_support import SimulatedGraph
from support import FAST_SCNN, QUICK_CONFIG, ROOT, SHORT_RUN, read_logged_values

from mmseg_ext import config_path
from mmseg_ext.engine.loops import evaluation, training
from mmseg_ext.engine.loops.executors import cuda_graph
from mmseg_ext.models import CENet

STEP_COUNT = 12
EAGER = ('train_cfg.cuda_graph=False',)
GATED = config_path('hanet_cenet-ram-am_1xb10-20k_camvid-360x480')
SGD = dict(type='SGD', lr=1e-4, momentum=0.9, weight_decay=1e-3)
CASES = dict(
    cenet=(QUICK_CONFIG, {}),
    enet=(config_path('enet_1xb10-20k_camvid-360x480'), {}),
    dcf_deeplab=(config_path('dcf-deeplab_1xb10-4k_camvid-360x480'), {}),
    hanet=(config_path('hanet_r50-d16_1xb10-4k_camvid-360x480'), {}),
    gated_cenet=(GATED, {}),
    fast_scnn=(QUICK_CONFIG, {'model': FAST_SCNN}),
    teacher=(
        GATED,
        {'custom_hooks': [dict(type='DistillationHook', teacher='enet-camvid')]},
    ),
    accumulation=(
        QUICK_CONFIG,
        {
            'optim_wrapper.accumulative_counts': 2,
            'optim_wrapper.clip_grad': dict(_delete_=True, max_norm=1),
        },
    ),
    muon=(QUICK_CONFIG, {'optim_wrapper.optimizer': dict(type='MuonAdamW', eps=1e-2)}),
    adamw=(QUICK_CONFIG, {'optim_wrapper.optimizer': dict(type='AdamW', eps=1e-2)}),
    rmsprop=(QUICK_CONFIG, {'optim_wrapper.optimizer': dict(type='RMSprop', eps=1e-2)}),
)


@HOOKS.register_module(force=True)
class FreezeBackboneHook(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch):
        if batch_idx == 5:
            runner.model.backbone.requires_grad_(False)


@pytest.fixture
def replays(request, monkeypatch):
    """A list that grows by one item at each graph replay.

    A test without the `gpu` marker runs the GPU code path on the CPU.
    """
    calls, owner, name = [], torch.cuda.CUDAGraph, 'replay'
    if not request.node.get_closest_marker('gpu'):
        if torch.cuda.is_available():
            pytest.skip('the gpu tests cover this on a GPU')
        owner, name = SimulatedGraph, '__call__'
        monkeypatch.setattr(cuda_graph, 'GraphedFunction', SimulatedGraph)
        monkeypatch.setattr(torch.cuda, 'mem_get_info', lambda _: (1 << 30, 1 << 30))
        monkeypatch.setattr(torch.cuda, 'memory_reserved', lambda _: 0)
        for module in (training, evaluation):
            monkeypatch.setattr(module, 'get_device', lambda: 'cuda')
    replay = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: (calls.append(1), replay(*args))[1])
    return calls


def write_config(directory, base=QUICK_CONFIG, changes=None):
    """Write a deterministic float32 config with a checkpoint and validation per 4."""
    cfg, changes = Config.fromfile(base), dict(changes or {})
    if 'model' in changes:
        cfg.model = Config.fromfile(changes.pop('model')).model
        cfg.model.data_preprocessor.size = (48, 64)
        for head in (cfg.model.decode_head, *cfg.model.auxiliary_head):
            head.num_classes = 11
    cfg.model.backbone.init_cfg = None
    cfg.train_dataloader.sampler = dict(type='InfiniteSampler', shuffle=True)
    cfg.train_dataloader.dataset.pipeline[2].crop_size = (48, 64)
    cfg.optim_wrapper.optimizer = dict(SGD)
    if 'optim_wrapper.optimizer' in changes:
        del cfg.optim_wrapper.optimizer.momentum
    cfg.train_cfg.update(bfloat16=False, val_interval=4)
    cfg.default_hooks.checkpoint.interval = 4
    cfg.default_hooks.logger.interval = 1
    cfg.log_processor.window_size = 1
    cfg.env_cfg.cudnn_benchmark = False
    cfg.merge_from_dict(changes)
    cfg.dump(directory / 'config.py')
    return directory / 'config.py'


@pytest.fixture
def train_model(cli, scenes, tmp_path):
    def run(name, config, *options, flags=()):
        return cli(
            *('train', config, '--data-root', scenes, '--work-dir', tmp_path / name),
            *(*flags, '--cfg-options', *SHORT_RUN, 'train_dataloader.batch_size=6'),
            *(f'train_cfg.max_iters={STEP_COUNT}', *options),
        ).out

    return run


def assert_runs_match(actual_directory, expected_directory, tolerance=0.05):
    """Compare the last losses, and the weight updates of the last 8 steps."""
    updates = []
    for directory in (actual_directory, expected_directory):
        before, after = (
            torch.load(directory / f'iter_{step}.pth') for step in (4, STEP_COUNT)
        )
        updates.append(
            torch.cat(
                [
                    (value - before['state_dict'][key]).flatten()
                    for key, value in after['state_dict'].items()
                    if key.endswith('weight')
                ]
            )
        )
    actual, expected = updates
    assert (actual - expected).norm() < tolerance * expected.norm()
    assert read_logged_values(actual_directory, 'loss')[-8:] == pytest.approx(
        read_logged_values(expected_directory, 'loss')[-8:], rel=tolerance / 10
    )


@pytest.mark.filterwarnings('ignore:.*pin_memory')
@pytest.mark.parametrize(
    'case',
    [
        pytest.param('gated_cenet', id='simulated'),
        *(pytest.param(case, marks=pytest.mark.gpu) for case in CASES),
    ],
)
def test_graphed_training_matches_eager_and_resumes(
    case, train_model, replays, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.backends.cudnn, 'deterministic', True)
    config = write_config(tmp_path, *CASES[case])
    train_model('eager', config, *EAGER)
    assert not replays
    output = train_model('graphed', config)
    assert 'stays on the GPU' in output
    assert len(replays) >= 6, output
    assert_runs_match(tmp_path / 'graphed', tmp_path / 'eager')
    assert read_logged_values(tmp_path / 'graphed', 'mIoU') == pytest.approx(
        read_logged_values(tmp_path / 'eager', 'mIoU'), abs=0.2
    )

    for name in ('iter_8.pth', 'iter_12.pth'):
        (tmp_path / 'graphed' / name).unlink()
    replays.clear()
    train_model('graphed', config, flags=['--resume'])
    assert replays
    assert_runs_match(tmp_path / 'graphed', tmp_path / 'eager')


@pytest.mark.gpu
@pytest.mark.parametrize(
    'obstacle',
    [
        lambda x: x.sum().item(),
        lambda x: torch.cuda.synchronize(),
        lambda x: torch.rand(1),
    ],
    ids=['host_read', 'invalidated_capture', 'host_random'],
)
def test_failed_capture_loses_no_step(
    obstacle, train_model, replays, tmp_path, monkeypatch
):
    forward = CENet.forward
    monkeypatch.setattr(
        CENet, 'forward', lambda self, x: (obstacle(x), forward(self, x))[1]
    )
    config = write_config(tmp_path, GATED)
    train_model('eager', config, *EAGER)
    assert 'trains without cuda_graph' in train_model('graphed', config)
    assert not replays
    assert_runs_match(tmp_path / 'graphed', tmp_path / 'eager')


@pytest.mark.gpu
def test_graph_follows_hook_that_freezes_layers(train_model, replays, tmp_path):
    hooks = {'custom_hooks': [dict(type='FreezeBackboneHook')]}
    config = write_config(tmp_path, QUICK_CONFIG, hooks)
    train_model('eager', config, *EAGER)
    train_model('graphed', config)
    assert len(replays) >= 6
    assert_runs_match(tmp_path / 'graphed', tmp_path / 'eager')


@pytest.mark.gpu
def test_streamed_batches_train_like_resident_ones(train_model, replays, tmp_path):
    config = write_config(tmp_path)
    train_model('resident', config, *EAGER)
    options = 'train_cfg.device_dataset=False', 'train_dataloader.num_workers=2'
    assert 'stays on the GPU' not in train_model('streamed', config, *options)
    assert replays
    assert_runs_match(tmp_path / 'streamed', tmp_path / 'resident', tolerance=0.2)


@pytest.mark.gpu
def test_compiled_training_matches_eager(train_model, replays, tmp_path):
    config = write_config(tmp_path, GATED)
    train_model('eager', config, *EAGER)
    output = train_model('compiled', config, 'train_cfg.compile=True')
    assert 'trains without' not in output
    assert len(replays) >= 6
    assert_runs_match(tmp_path / 'compiled', tmp_path / 'eager', tolerance=0.1)


@pytest.mark.gpu
@pytest.mark.distributed
def test_two_nccl_ranks_match_eager_ddp(scenes, tmp_path, port):
    config = write_config(tmp_path, GATED)

    def start_rank(name, rank, options):
        environment = dict(
            os.environ,
            MASTER_ADDR='127.0.0.1',
            MASTER_PORT=port,
            WORLD_SIZE='2',
            RANK=str(rank),
            LOCAL_RANK=str(rank % torch.cuda.device_count()),
            # NCCL lets ranks share a GPU only if they appear to be on different hosts.
            NCCL_HOSTID=f'rank{rank}',
            NCCL_SOCKET_IFNAME='lo',
            NCCL_IB_DISABLE='1',
        )
        command = [
            *(sys.executable, ROOT / 'tools/train.py', config, '--launcher=pytorch'),
            *('--data-root', scenes, '--work-dir', tmp_path / name, '--cfg-options'),
            *(*SHORT_RUN, f'train_cfg.max_iters={STEP_COUNT}', *options),
            'train_dataloader.batch_size=4',
        ]
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        )

    for name, options in (('eager', EAGER), ('graphed', ())):
        ranks = [start_rank(name, rank, options) for rank in range(2)]
        try:
            output = ranks[0].communicate(timeout=100)[0]
            assert [rank.wait(20) for rank in ranks] == [0, 0], output
        finally:
            for rank in ranks:
                rank.kill()
    assert 'uses: channels_last, cuda_graph' in output
    assert 'trains without cuda_graph' not in output
    assert_runs_match(tmp_path / 'graphed', tmp_path / 'eager')
