import numpy as np
import pytest
import torch
from engine_support import list_checkpoint_names, read_state_dict
from mmseg.registry import TRANSFORMS
from support import parse_miou, read_image, read_logged_values
from torch.nn.modules.module import register_module_forward_hook

from mmseg_ext import InputError, config_path
from mmseg_ext.engine.optim import cpu_amp


@TRANSFORMS.register_module(force=True)
class FailInWorker:
    def __call__(self, sample):
        if torch.utils.data.get_worker_info():
            raise InputError('The sample is invalid.')
        return sample


def test_training_learns_synthetic_scenes(trained_run):
    assert parse_miou(trained_run.out) > 25


def test_training_rescales_schedule_to_max_iters(trained_run):
    learning_rates = read_logged_values(trained_run.work_dir, 'lr')
    assert len(learning_rates) == 60
    assert np.argmax(learning_rates) == 2
    assert learning_rates[-1] < 0.03 * max(learning_rates)
    assert len(read_logged_values(trained_run.work_dir, 'mIoU')) == 1


def test_training_logs_startup_details_only_to_file(trained_run):
    assert trained_run.out.index('Iter(train)') < 1500
    assert {'\x1b', '\r'}.isdisjoint(trained_run.out)
    (log_path,) = trained_run.work_dir.glob('*/*.log')
    assert 'System environment' in log_path.read_text()


def test_class_weights_follow_enet_formula(trained_run, scenes):
    masks = np.stack([read_image(path) for path in scenes.glob('trainannot/*')])
    road_weight = 1 / np.log(1.1 + (masks == 3).mean())
    assert f'road {road_weight:.1f},' in trained_run.out


def test_class_weights_change_loss(run_training, tiny_run, work_dir):
    run_training({'default_hooks.class_weights.offset': None})
    weighted = read_logged_values(tiny_run.work_dir, 'loss')[-1]
    unweighted = read_logged_values(work_dir, 'loss')[-1]
    assert weighted != pytest.approx(unweighted, rel=1e-3)


def test_train_model_returns_checkpoint_and_metrics(tiny_run):
    assert tiny_run.checkpoint == tiny_run.work_dir / 'iter_4.pth'
    assert tiny_run.metrics.keys() == {'aAcc', 'mIoU', 'mAcc'}
    assert read_logged_values(tiny_run.work_dir, 'mIoU') == [tiny_run.metrics['mIoU']]


def test_checkpoint_loads_without_additional_safe_globals(tiny_run):
    safe_globals = torch.serialization.get_safe_globals()
    torch.serialization.clear_safe_globals()
    try:
        meta = torch.load(tiny_run.checkpoint, weights_only=True)['meta']
    finally:
        torch.serialization.add_safe_globals(safe_globals)
    assert meta['mmseg_ext']['format_version'] == 1
    assert meta['mmseg_ext']['config']['model']['backbone']['type'] == 'ResNet'
    assert meta['dataset_meta']['classes'][3] == 'road'


def test_training_rescales_upstream_schedule(run_training, write_config, work_dir):
    config = write_config(
        'train_cfg = dict(max_iters=8000)',
        "param_scheduler = [dict(type='PolyLR', end=8000, by_epoch=False)]",
    )
    run_training({'train_cfg.max_iters': 4}, config=config)
    expected = [8e-3, 8e-3 * 2 / 3, 8e-3 / 3, 0]
    assert read_logged_values(work_dir, 'lr') == pytest.approx(expected)
    with pytest.raises(InputError, match="ends at 4, but the config's ends at 9"):
        run_training({'train_cfg.max_iters': 9}, config=config, resume=True)


@pytest.mark.parametrize('flags', [(), ('--amp',)])
def test_amp_flag_selects_compute_dtype(
    cli, tiny_config, scenes, work_dir, monkeypatch, flags
):
    # A CPU without bfloat16 instructions would stay in float32.
    monkeypatch.setattr(cpu_amp, 'has_fast_bfloat16', lambda _: True)
    output_sizes = set()

    def record_element_size(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d) and module.training:
            output_sizes.add(output.element_size())

    with register_module_forward_hook(record_element_size):
        cli(
            *('train', tiny_config, '--data-root', scenes, '--work-dir', work_dir),
            *(*flags, '--cfg-options', 'train_cfg.bfloat16=False'),
        )
    assert min(output_sizes) == (2 if flags else 4)
    assert np.isfinite(read_logged_values(work_dir, 'loss')).all()


def test_diverged_run_saves_no_checkpoint(run_training, work_dir):
    with pytest.raises(InputError, match='diverged'):
        run_training({'optim_wrapper.optimizer.lr': 1e30})
    assert list_checkpoint_names(work_dir) == []


@pytest.mark.parametrize(
    ('line', 'options', 'message'),
    [
        ('model = dict(', {}, 'SyntaxError'),
        ('model = None', {}, 'has no model'),
        ("model = dict(backbone=dict(type='CNet'))", {}, 'CNet'),
        ('model = dict(backbone=dict(dept=3))', {}, 'dept'),
        ('model = dict(decode_head=dict(num_classes=19))', {}, 'is 19, but'),
        ("default_hooks = dict(checkpoint=dict(save_best='miou'))", {}, "to 'mIoU'"),
        ('auto_scale_lr = None', dict(auto_scale_lr=True), 'base_batch_size'),
        ("optim_wrapper = dict(type='ApexOptimWrapper')", dict(amp=True), 'got .Apex'),
    ],
)
def test_training_rejects_invalid_config(
    run_training, write_config, line, options, message
):
    with pytest.raises(InputError, match=message) as error:
        run_training(config=write_config(line), **options)
    assert '\n' not in str(error.value)


def test_training_rejects_missing_paths(run_training, write_config, tmp_path):
    with pytest.raises(InputError, match=f'{tmp_path}/absent'):
        run_training(data_root=tmp_path / 'absent')
    with pytest.raises(InputError, match=f'{tmp_path}/train'):
        run_training(data_root=tmp_path)
    with pytest.raises(InputError, match=r'absent\.py'):
        run_training(config=write_config(base='absent.py'))
    with pytest.raises(InputError, match="Did you mean 'cenet/cenet-ram-am_quick_cam"):
        run_training(config='cenet/cenet-ram-am_quik_camvid.py')


def test_training_rejects_batch_of_one_with_global_pooling(run_training, write_config):
    config = write_config(
        "model = dict(decode_head=dict(type='ASPPHead', norm_cfg=dict(type='BN')))"
    )
    with pytest.raises(InputError, match='batch_size to 2'):
        run_training({'train_dataloader.batch_size': 1}, config=config)


def test_train_command_omits_traceback_of_worker(cli, write_config, scenes, work_dir):
    config = write_config(
        "_base_.train_dataloader.dataset.pipeline.append(dict(type='FailInWorker'))",
        'train_dataloader = dict(num_workers=1)',
    )
    result = cli('train', config, '--data-root', scenes, '--work-dir', work_dir, code=1)
    assert result.err == 'error: The sample is invalid.\n'


def test_training_supports_registered_adafactor(run_training, write_config, work_dir):
    config = write_config(
        "optim_wrapper = dict(optimizer=dict(_delete_=True, type='TorchAdafactor'))"
    )
    run_training({'default_hooks.checkpoint.interval': 2}, config=config)
    before, after = (
        read_state_dict(work_dir / name)['backbone.conv1.weight']
        for name in ('iter_2.pth', 'iter_4.pth')
    )
    assert after.isfinite().all()
    assert not torch.equal(before, after)


def test_ema_checkpoint_reproduces_validation(
    run_training, run_evaluation, write_config
):
    config = write_config(
        "custom_hooks = [dict(type='EMAHook', momentum=0.5, update_buffers=True)]"
    )
    result = run_training(config=config)
    assert run_evaluation(result.checkpoint).metrics == pytest.approx(result.metrics)


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize(
    ('name', 'directory', 'image_size', 'image_count'),
    [
        ('cenet-ram-am_1xb10-160k_cityscapes-512x1024', 'cityscapes', (1024, 2048), 1),
        ('cenet-ram-am_1xb10-160k_bdd100k-360x640', 'bdd100k', (720, 1280), 2),
        ('dcf-deeplab_1xb6-122k_voc-480x480', 'VOCdevkit', None, None),
    ],
)
def test_packaged_config_runs_on_real_data(
    run_training,
    run_evaluation,
    test_data,
    tmp_path,
    name,
    directory,
    image_size,
    image_count,
):
    overrides = {
        'train_cfg.max_iters': 1,
        'train_dataloader.batch_size': 2,
        'model.backbone.init_cfg': None,
        **{f'{split}_dataloader.num_workers': 0 for split in ('train', 'val', 'test')},
    }
    options = dict(config=config_path(name), data_root=test_data / 'data' / directory)
    training = run_training(overrides, **options)
    if image_size:
        options.update(
            mask_directory=tmp_path / 'masks', overlay_directory=tmp_path / 'overlays'
        )
    evaluation = run_evaluation(training.checkpoint, overrides=overrides, **options)
    assert evaluation.metrics == pytest.approx(training.metrics, abs=0.02)
    for pattern in ('masks/*.png', 'overlays/*.jpg') if image_size else ():
        sizes = [read_image(path).shape[:2] for path in tmp_path.glob(pattern)]
        assert sizes == [image_size] * image_count
