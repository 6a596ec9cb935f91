import functools
import shutil

import numpy as np
import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.hooks import Hook
from mmseg.registry import HOOKS, MODELS
from support import (
    QUICK_CONFIG,
    UPSTREAM_ROOT,
    create_random_batch,
    parse_miou,
    read_image,
    read_logged_values,
    save_image,
)

from mmseg_ext import config_path
from mmseg_ext.compat.bfloat16 import keep_grouped_convs_in_float32
from mmseg_ext.datasets.loading.collation import Padding, collate_samples
from mmseg_ext.engine.objectives.supervised import create_data_samples
from mmseg_ext.runtime.precision import has_fast_bfloat16

EVERY_STEP = 'default_hooks.logger.interval=1', 'log_processor.window_size=1'
requires_exact_arithmetic = pytest.mark.skipif(
    torch.cuda.is_available(), reason='a GPU does not repeat exactly'
)


def load_weights(path):
    return torch.load(path)['state_dict']


def write_config(tmp_path, text, base=QUICK_CONFIG):
    (tmp_path / 'mine.py').write_text(f'_base_ = [{str(base)!r}]\n{text}\n')
    return tmp_path / 'mine.py'


# A config with no randomness except the order of the images.
NO_NOISE = """
model = dict(backbone=dict(dropout_ratios=(0, 0)))
model['data_preprocessor'] = dict(color_augments=[])
del _base_.train_dataloader.dataset.pipeline[2]
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01, momentum=0.9))
"""


def test_fast_loop_matches_upstream_loop(run_train_command, tmp_path):
    config = write_config(tmp_path, NO_NOISE)
    run_train_command(*EVERY_STEP, 'train_cfg.bfloat16=False', config=config)
    run_train_command(
        *EVERY_STEP,
        'train_cfg.type=IterBasedTrainLoop',
        'val_cfg.type=ValLoop',
        config=config,
    )
    losses, scores = (
        read_logged_values(tmp_path / 'work', key) for key in ('loss', 'mIoU')
    )
    assert losses[:4] == pytest.approx(losses[4:], rel=2e-3)
    assert scores[0] == pytest.approx(scores[1], abs=0.2)
    (fast,) = tmp_path.glob('work/before_*/iter_4.pth')
    torch.testing.assert_close(
        load_weights(fast),
        load_weights(tmp_path / 'work/iter_4.pth'),
        atol=5e-3,
        rtol=1e-2,
    )


@pytest.mark.parametrize(
    'amp', ['train_cfg.bfloat16=True', 'optim_wrapper.type=AmpOptimWrapper']
)
def test_mixed_precision_losses_match_float32(run_train_command, tmp_path, amp):
    config = write_config(tmp_path, NO_NOISE)
    run_train_command(*EVERY_STEP, 'train_cfg.bfloat16=False', config=config)
    run_train_command(*EVERY_STEP, amp, config=config)
    losses = read_logged_values(tmp_path / 'work', 'loss')
    assert losses[4:] == pytest.approx(losses[:4], rel=0.03)


@pytest.mark.skipif(not has_fast_bfloat16('cpu'), reason='needs a CPU with bfloat16')
def test_dilated_depthwise_gradient_is_exact_under_bfloat16():
    conv = torch.nn.Conv2d(960, 960, 5, padding=4, dilation=2, groups=960, bias=False)
    x = torch.randn(4, 960, 23, 30).contiguous(memory_format=torch.channels_last)
    (expected,) = torch.autograd.grad(conv(x).square().sum(), conv.weight)
    keep_grouped_convs_in_float32(conv)
    with torch.autocast('cpu', torch.bfloat16):
        (actual,) = torch.autograd.grad(conv(x).square().sum(), conv.weight)
    torch.testing.assert_close(actual, expected)


@requires_exact_arithmetic
def test_training_repeats_and_resumes_exactly_with_any_worker_count(
    run_train_command, tmp_path
):
    config = config_path('hanet_cenet-ram-am_1xb10-20k_camvid-360x480')
    options = (
        'train_cfg.max_iters=7',
        'default_hooks.checkpoint.interval=3',
        'randomness.seed=None',
    )
    work_dir = tmp_path / 'work'
    run_train_command(*options, config=config)
    uninterrupted = load_weights(work_dir / 'iter_7.pth')
    seed = torch.load(work_dir / 'iter_7.pth')['meta']['seed']
    for name in ('iter_6.pth', 'iter_7.pth'):
        (work_dir / name).unlink()
    run_train_command(
        *options, 'train_dataloader.num_workers=2', flags=['--resume'], config=config
    )
    torch.testing.assert_close(
        load_weights(work_dir / 'iter_7.pth'), uninterrupted, atol=0, rtol=0
    )
    run_train_command(*options, f'randomness.seed={seed}', config=config)
    torch.testing.assert_close(
        load_weights(work_dir / 'iter_7.pth'), uninterrupted, atol=0, rtol=0
    )


@pytest.mark.parametrize('padding', [dict(size=(24, 24)), dict(size_divisor=8)])
def test_collated_batch_matches_upstream_preprocessor(padding):
    batches = create_random_batch((9, 20), 3, 1), create_random_batch((24, 13), 3, 1)
    samples = [{key: items[0] for key, items in batch.items()} for batch in batches]
    batch = collate_samples(samples, Padding(**padding))
    assert batch['inputs'].dtype == batch['maps']['gt_sem_seg'].dtype == torch.uint8
    expected = MODELS.build(dict(type='SegDataPreProcessor', **padding))(
        pseudo_collate(samples), True
    )
    assert torch.equal(batch['inputs'].float(), expected['inputs'])
    actual = create_data_samples(batch)
    for a, b in zip(actual, expected['data_samples'], strict=True):
        assert torch.equal(a.gt_sem_seg.data, b.gt_sem_seg.data)
        assert a.metainfo == b.metainfo


@pytest.mark.parametrize(
    'name', ['fastscnn/fast_scnn_8xb4-160k', 'pidnet/pidnet-s_2xb6-120k_1024x1024']
)
def test_fast_loop_trains_upstream_config(run_train_command, tmp_path, name):
    for split in ('train', 'val'):
        image = np.random.randint(256, size=(128, 128, 3))
        save_image(tmp_path / f'leftImg8bit/{split}/a_leftImg8bit.png', image)
        save_image(
            tmp_path / f'gtFine/{split}/a_gtFine_labelTrainIds.png', image[..., 0] % 19
        )
    base = min(UPSTREAM_ROOT.glob(f'configs/{name}*.py'))
    config = write_config(tmp_path, "train_cfg = dict(type='FastTrainLoop')", base)
    output = run_train_command(
        'model.backbone.init_cfg=None',
        # MMSeg's own loss fails on PIDNet's class weights.
        *(['model.decode_head.loss_decode.0.class_weight=None'] * ('pidnet' in name)),
        'model.data_preprocessor.size=(128,128)',
        'train_dataloader.dataset.pipeline.2.scale=(200,200)',
        'train_dataloader.dataset.pipeline.3.crop_size=(128,128)',
        'val_dataloader.dataset.pipeline.1.scale=(128,128)',
        config=config,
        data=tmp_path,
    ).out
    assert 'Caching 2 files' in output
    assert 'channels_last' in output
    assert 0 < parse_miou(output) < 100


def test_score_is_independent_of_batch_size_when_sizes_differ(
    run_train_command, cli, scenes, tmp_path
):
    data = shutil.copytree(scenes, tmp_path / 'data')
    for path in [*data.glob('val*/*_001.png'), *data.glob('train*/*_00[1-4].png')]:
        save_image(path, read_image(path)[:41, :55])
    run_train_command('train_cfg.max_iters=8', data=data)
    test = (
        'test',
        QUICK_CONFIG,
        tmp_path / 'work/iter_8.pth',
        '--data-root',
        data,
        '--work-dir',
        tmp_path,
    )
    for flags in ([], ['--tta']):
        one, three = (
            parse_miou(
                cli(
                    *test, *flags, '--cfg-options', f'test_dataloader.batch_size={n}'
                ).out
            )
            for n in (1, 3)
        )
        assert one == pytest.approx(three, abs=0.02)


def test_fast_loop_disables_channels_last_when_model_rejects_it(
    run_train_command, monkeypatch
):
    from mmseg_ext.models import CENet

    forward = CENet.forward
    monkeypatch.setattr(
        CENet, 'forward', lambda self, x: forward(self, x.view(-1).view_as(x))
    )
    assert 'without channels_last' in run_train_command().out


def test_validation_writes_confusion_matrix(trained_run, scenes):
    (table,) = trained_run.work_dir.glob('*/confusion_matrix.csv')
    matrix = np.loadtxt(
        table, delimiter=',', skiprows=1, usecols=range(1, 12), encoding='utf-8'
    )
    labels = np.stack([read_image(path) for path in scenes.glob('valannot/*')])
    assert (
        matrix.sum(axis=1).tolist()
        == np.bincount(labels.ravel(), minlength=11).tolist()
    )
    assert table.with_suffix('.png').exists()


def test_compile_option_trains_like_eager(run_train_command, tmp_path, monkeypatch):
    # Dynamo traces the real step. Inductor's C++ build would take minutes.
    graphs = []

    def record_graph(graph, example_inputs, options):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, 'compile', functools.partial(torch.compile, backend=record_graph)
    )
    config = write_config(tmp_path, NO_NOISE)
    run_train_command(*EVERY_STEP, 'train_cfg.bfloat16=False', config=config)
    options = 'train_cfg.bfloat16=False', 'train_cfg.compile=True'
    run_train_command(*EVERY_STEP, *options, config=config)
    assert len(graphs) == 1
    losses = read_logged_values(tmp_path / 'work', 'loss')
    assert losses[4:] == pytest.approx(losses[:4], rel=2e-3)


@HOOKS.register_module(force=True)
class ExtraLossHook(Hook):
    def before_train(self, runner):
        def add_loss(model, inputs, output):
            if isinstance(output, dict):
                return dict(output, loss_extra=torch.tensor(7.0))

        runner.model.register_forward_hook(add_loss)


def test_fast_loop_calls_forward_hook_of_model(run_train_command, tmp_path):
    config = write_config(tmp_path, "custom_hooks = [dict(type='ExtraLossHook')]")
    run_train_command(*EVERY_STEP, config=config)
    assert read_logged_values(tmp_path / 'work', 'loss_extra') == [7] * 4
