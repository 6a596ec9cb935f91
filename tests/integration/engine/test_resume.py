"""Resuming, fine-tuning, and the checkpoints that remain after a failure."""

import errno
import shutil
import signal
from pathlib import Path

import pytest
import torch
from engine_support import list_checkpoint_names, read_state_dict
from mmengine.fileio import LocalBackend
from mmengine.hooks import Hook
from mmseg.registry import HOOKS
from support import read_logged_values

from mmseg_ext import InputError, config_path
from mmseg_ext.datasets import CamVidDataset

KEEP_ONE = {
    'default_hooks.checkpoint.max_keep_ckpts': 1,
    'default_hooks.checkpoint.interval': 2,
}
SAVE_BEST = {'default_hooks.checkpoint.save_best': 'mIoU'}
# GPU kernels are not deterministic.
TOLERANCE = 1e-2 if torch.cuda.is_available() else 0


@HOOKS.register_module(force=True)
class SigtermHook(Hook):
    """Raise SIGTERM at the hook point `stage` of iteration 2."""

    def __init__(self, stage):
        setattr(self, stage, self.raise_sigterm)

    def raise_sigterm(self, runner, **_):
        if runner.iter == 2:
            signal.raise_signal(signal.SIGTERM)


@HOOKS.register_module(force=True)
class NanWeightHook(Hook):
    def before_train_iter(self, runner, **_):
        next(runner.model.parameters()).data.fill_(torch.nan)


@pytest.fixture
def finished_checkpoint(tiny_run, work_dir):
    """The path of `iter_4.pth` in `work_dir`, which is a copy of `tiny_run`."""
    work_dir.mkdir()
    shutil.copy(tiny_run.work_dir / 'last_checkpoint', work_dir)
    return Path(shutil.copy(tiny_run.checkpoint, work_dir))


def assert_same_weights(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)


def test_resume_continues_schedule(run_training, work_dir):
    overrides = {'default_hooks.checkpoint.interval': 2}
    run_training(overrides | SAVE_BEST, resume=True)
    expected = read_logged_values(work_dir, 'lr')
    (work_dir / 'last_checkpoint').write_text(str(work_dir / 'iter_2.pth'))
    run_training(overrides, resume=True)
    assert read_logged_values(work_dir, 'lr') == expected + expected[2:]
    run_training({'train_cfg.max_iters': 8}, resume=True)
    assert read_logged_values(work_dir, 'lr')[6:8] == pytest.approx(
        [expected[2], 8e-3 * 0.375**0.9]
    )


@pytest.mark.parametrize(
    ('stage', 'saved_iteration'), [('before_train_iter', 3), ('before_val_iter', 2)]
)
def test_resume_after_sigterm_equals_uninterrupted_run(
    run_training, tiny_run, work_dir, stage, saved_iteration
):
    overrides = {'train_cfg.val_interval': 2}
    hook = {'custom_hooks': [dict(type='SigtermHook', stage=stage)]}
    with pytest.raises(SystemExit, match='143'):
        run_training(overrides | hook)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert list_checkpoint_names(work_dir) == [f'iter_{saved_iteration}.pth']
    resumed = run_training(overrides, resume=True)
    assert_same_weights(
        read_state_dict(resumed.checkpoint), read_state_dict(tiny_run.checkpoint)
    )


def test_resume_restores_random_seed(run_training):
    overrides = {'randomness.seed': None, 'default_hooks.checkpoint.interval': 2}
    checkpoint = run_training(overrides).checkpoint
    expected = read_state_dict(checkpoint)
    checkpoint.unlink()
    run_training(overrides, resume=True)
    assert_same_weights(read_state_dict(checkpoint), expected)


def test_resume_reads_no_earlier_batch(run_training, finished_checkpoint, monkeypatch):
    checkpoint = torch.load(finished_checkpoint)
    checkpoint['meta']['iter'] = checkpoint['param_schedulers'][0]['step'] = 80_000
    torch.save(checkpoint, finished_checkpoint)
    indices, prepare_data = [], CamVidDataset.prepare_data

    def record_index(dataset, index):
        indices.append(index)
        return prepare_data(dataset, index)

    monkeypatch.setattr(CamVidDataset, 'prepare_data', record_index)
    result = run_training({'train_cfg.max_iters': 80_001}, resume=True)
    # This includes 3 validation images. The earlier batches would add 160,000 reads.
    assert 2 <= len(indices) < 20
    assert result.checkpoint.name == 'iter_80001.pth'


def test_resume_does_not_execute_stored_config_text(
    run_training, save_modified_checkpoint, tmp_path
):
    text = f'open({str(tmp_path / "executed")!r}, "w")'
    path = save_modified_checkpoint(
        lambda checkpoint: checkpoint['meta'].update(config=text, cfg=text)
    )
    result = run_training(
        {'load_from': str(path), 'train_cfg.max_iters': 5}, resume=True
    )
    assert read_logged_values(result.work_dir, 'iter') == [5]
    assert not (tmp_path / 'executed').exists()


def test_resume_requires_optimizer_state(run_training, save_modified_checkpoint):
    path = save_modified_checkpoint(lambda checkpoint: checkpoint.pop('optimizer'))
    with pytest.raises(InputError, match='no optimizer state'):
        run_training({'load_from': str(path)}, resume=True)


@pytest.mark.usefixtures('finished_checkpoint')
@pytest.mark.parametrize(
    ('overrides', 'message'),
    [
        ({'train_cfg.max_iters': 2}, 'max_iters is 2'),
        ({'optim_wrapper.optimizer.weight_decay': 0.5}, 'its optimizer is'),
    ],
)
def test_resume_rejects_setting_that_it_would_ignore(run_training, overrides, message):
    with pytest.raises(InputError, match=message):
        run_training(overrides, resume=True)


def test_resume_loads_only_weights_of_load_from_when_no_run_exists(
    run_training, write_config, tiny_run, work_dir, capsys
):
    config = write_config(f'load_from = {str(tiny_run.checkpoint)!r}')
    run_training(config=config, resume=True)
    assert f'Loaded {tiny_run.checkpoint}' in capsys.readouterr().out
    run_training({'train_cfg.max_iters': 6}, config=config, resume=True)
    assert read_logged_values(work_dir, 'iter') == [1, 2, 3, 4, 5, 6]


def test_resume_in_copy_keeps_best_checkpoint_of_original(
    run_training, finished_checkpoint, work_dir, tmp_path
):
    original = shutil.copy(finished_checkpoint, tmp_path / 'best_mIoU_iter_4.pth')
    checkpoint = torch.load(finished_checkpoint)
    checkpoint['message_hub']['runtime_info'].update(
        best_score=-1, best_ckpt=str(original)
    )
    checkpoint['message_hub']['resumed_keys'].update(best_score=True, best_ckpt=True)
    torch.save(checkpoint, finished_checkpoint)
    run_training({'train_cfg.max_iters': 5, **SAVE_BEST}, resume=True)
    assert 'best_mIoU_iter_5.pth' in list_checkpoint_names(work_dir)
    assert original.is_file()


def test_new_run_archives_previous_checkpoints(
    run_training, finished_checkpoint, work_dir
):
    previous = finished_checkpoint.read_bytes()
    run_training({'randomness.seed': 1})
    (archived_path,) = work_dir.glob('before_*/iter_4.pth')
    assert archived_path.read_bytes() == previous
    assert finished_checkpoint.read_bytes() != previous


def test_full_disk_preserves_only_checkpoint(run_training, work_dir, monkeypatch):
    checkpoint = run_training(KEEP_ONE).checkpoint
    expected = checkpoint.read_bytes()

    def write_half(backend, content, path):
        Path(path).write_bytes(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, 'No space left on device')

    monkeypatch.setattr(LocalBackend, 'put', write_half)
    with pytest.raises(InputError, match=r'iter_6\.pth: No space'):
        run_training({**KEEP_ONE, 'train_cfg.max_iters': 6}, resume=True)
    assert list(work_dir.glob('*iter_*')) == [checkpoint]
    assert checkpoint.read_bytes() == expected


@pytest.mark.parametrize(('interval', 'quantity'), [(2, 'weights'), (1000, 'loss')])
def test_divergence_preserves_only_checkpoint(
    run_training, work_dir, interval, quantity
):
    checkpoint = run_training(KEEP_ONE).checkpoint
    expected = checkpoint.read_bytes()
    overrides = KEEP_ONE | {
        'train_cfg.max_iters': 30,
        'default_hooks.checkpoint.interval': interval,
        'custom_hooks': [dict(type='NanWeightHook')],
    }
    with pytest.raises(InputError, match=rf'nonfinite {quantity}.*iter_4\.pth$'):
        run_training(overrides, resume=True)
    assert list_checkpoint_names(work_dir) == ['iter_4.pth']
    assert checkpoint.read_bytes() == expected


def test_fine_tuning_reports_new_gates_and_resume_rejects_other_pooling(
    run_training, capsys
):
    config = config_path('hanet_cenet-ram-am_1xb10-20k_camvid-360x480')
    overrides = {
        'train_cfg.max_iters': 1,
        'train_dataloader.batch_size': 2,
        'train_dataloader.num_workers': 0,
        'train_dataloader.dataset.pipeline.2.crop_size': (64, 64),
        'val_dataloader.num_workers': 0,
    }
    for identity_init, message in (
        (False, 'by about 0.5'),
        (True, 'initially preserve'),
    ):
        initialization = {
            'load_from': 'cenet-ram-am-camvid',
            'model.gate_cfg.identity_init': identity_init,
        }
        run_training(overrides | initialization, config=config)
        assert message in capsys.readouterr().out
    overrides['model.gate_cfg.pooling'] = 'max'
    with pytest.raises(InputError, match=r'gate sites in gates\.0'):
        run_training(overrides, config=config, resume=True)
