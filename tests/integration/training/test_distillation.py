import math

import pytest
import torch
from mmengine.config import Config
from mmseg.registry import MODELS
from support import QUICK_CONFIG, read_logged_values

from mmseg_ext import config_path, load_model
from mmseg_ext.checkpoints.reader import read_checkpoint
from mmseg_ext.engine.objectives.distillation import compute_distillation_loss

GATED = config_path('hanet_cenet-ram-am_1xb10-20k_camvid-360x480')
# This norm is the changes in training and in testing.
GROUP_NORM = dict(type='GN', num_groups=1)


def test_distillation_loss_matches_closed_form():
    student = torch.zeros(1, 2, 1, 2)
    teacher = torch.tensor([[2 * math.log(3), 50], [0, 0]]).view(1, 2, 1, 2)
    loss = compute_distillation_loss(student, teacher, torch.tensor([[[1.0, 0]]]), 2)
    assert loss == pytest.approx(4 * (0.75 * math.log(1.5) + 0.25 * math.log(0.5)))


def write_config(path, base, teacher, **changes):
    cfg = Config.fromfile(base)
    cfg.custom_hooks = [dict(type='DistillationHook', **teacher)]
    cfg.train_dataloader.dataset.pipeline[2].crop_size = (48, 64)
    cfg.merge_from_dict({'default_hooks.logger.interval': 1, **changes})
    cfg.dump(path)
    return path


@pytest.mark.parametrize(
    ('base', 'loop'),
    [
        (QUICK_CONFIG, 'FastTrainLoop'),
        (QUICK_CONFIG, 'IterBasedTrainLoop'),
        (GATED, 'FastTrainLoop'),
    ],
)
def test_distillation_loss_is_zero_for_identical_weights(
    base, loop, run_train_command, tmp_path
):
    changes = {
        'model.backbone': dict(norm_cfg=GROUP_NORM, dropout_ratios=(0, 0)),
        'model.decode_head.norm_cfg': GROUP_NORM,
        'train_cfg.type': loop,
    }
    if base == GATED:
        changes['model.gate_cfg'] = dict(norm_cfg=GROUP_NORM, dropout=0, jitter=0)
    if loop == 'FastTrainLoop':
        changes['train_cfg.bfloat16'] = False
    teacher_path, config = tmp_path / 'teacher_path.pth', tmp_path / 'student.py'
    write_config(
        config, base, dict(teacher=str(teacher_path), config=str(config)), **changes
    )
    weights = MODELS.build(Config.fromfile(config).model).state_dict()
    torch.save(weights, teacher_path)
    run_train_command(f'load_from={teacher_path}', config=config)
    first, *later = read_logged_values(tmp_path / 'work', 'loss_distill')
    assert abs(first) < 1e-6
    assert min(later) > 1e-4
    saved = read_checkpoint(tmp_path / 'work/iter_4.pth')['state_dict']
    assert saved.keys() == weights.keys()


def test_student_converges_without_supervised_loss(
    run_train_command, trained_run, tmp_path
):
    teacher = tmp_path / 'teacher.pth'
    teacher.write_bytes(trained_run.checkpoint.read_bytes())
    changes = {
        'model.decode_head.loss_decode': [
            dict(type='WeightedCrossEntropyLoss', loss_weight=0)
        ],
        'model.data_preprocessor': dict(bgr_to_rgb=False, std=[30] * 3),
        'log_processor.window_size': 5,
    }
    config = write_config(
        tmp_path / 'student.py', QUICK_CONFIG, dict(teacher=str(teacher)), **changes
    )
    run_train_command('train_cfg.max_iters=40', config=config)
    losses = read_logged_values(tmp_path / 'work', 'loss_distill')
    assert losses[-1] < 0.5 * losses[0]
    teacher.unlink()
    assert load_model(tmp_path / 'work/iter_40.pth').num_classes == 11


def test_distillation_rejects_teacher_with_other_classes(
    run_train_command, trained_run, tmp_path
):
    checkpoint = read_checkpoint(trained_run.checkpoint)
    meta = checkpoint['meta']['dataset_meta']
    meta['classes'] = meta['classes'][::-1]
    torch.save(checkpoint, teacher := tmp_path / 'teacher.pth')
    config = write_config(
        tmp_path / 'student.py', QUICK_CONFIG, dict(teacher=str(teacher))
    )
    assert (
        'Train the teacher on this dataset'
        in run_train_command(config=config, code=1).err
    )
