"""Predictions exclude padding, and large images have no full-size logits."""

import numpy as np
import pytest
import torch
from support import QUICK_CONFIG, parse_miou, read_image, save_image
from torch.utils._python_dispatch import TorchDispatchMode

from mmseg_ext import Predictor, load_model
from mmseg_ext.checkpoints.model_loading import build_model
from mmseg_ext.config.loading import read_config_file

PIPELINES = {
    'before masks': "[load, dict(type='Pad', size=(160, 128)), annotations, pack]",
    'after masks': "[load, annotations, dict(type='Pad', size_divisor=64), pack]",
    'before resize': "[load, dict(type='Pad', pad_to_square=True), "
    "dict(type='Resize', scale=(90, 90)), annotations, pack]",
}


@pytest.mark.parametrize('case', PIPELINES)
def test_pad_keeps_miou_in_test_and_predict(
    case, run_test_command, write_config, trained_run, scenes, tmp_path
):
    config = write_config(
        'load, annotations, pack = _base_.test_pipeline',
        f'test_dataloader = dict(dataset=dict(pipeline={PIPELINES[case]}))',
        base=QUICK_CONFIG,
    )
    result = run_test_command('--out', tmp_path / 'out', config=config)
    assert parse_miou(result.out) == pytest.approx(
        parse_miou(trained_run.out), abs=0.05
    )
    predictor = Predictor(trained_run.checkpoint, 'cpu', config=config, compile=False)
    for path in (scenes / 'val').iterdir():
        expected = read_image(tmp_path / 'out' / path.name)
        assert (predictor(path).mask == expected).mean() > 0.999


def test_pad_keeps_miou_in_validation(run_train_command, write_config, trained_run):
    config = write_config(
        'load, annotations, pack = _base_.test_pipeline',
        f'val_dataloader = dict(dataset=dict(pipeline={PIPELINES["before masks"]}))',
        f'load_from = {str(trained_run.checkpoint)!r}',
        'optim_wrapper = dict(optimizer=dict(lr=0.0))',
        base=QUICK_CONFIG,
    )
    result = run_train_command('train_cfg.max_iters=1', config=config)
    assert parse_miou(result.out) == pytest.approx(parse_miou(trained_run.out), abs=3)


def test_pad_reaches_model_that_requires_it(trained_run, scenes):
    def require_multiple_of_32(module, inputs):
        assert inputs[0].shape[2] % 32 == inputs[0].shape[3] % 32 == 0

    model = load_model(trained_run.checkpoint)
    image = read_image(min((scenes / 'val').iterdir()))
    padded = np.pad(image, [(0, 26), (0, 6), (0, 0)])
    expected = Predictor(model, 'cpu', compile=False, resize=False)(padded).mask
    model.backbone.register_forward_pre_hook(require_multiple_of_32)
    model.cfg.test_pipeline.insert(2, dict(type='Pad', size_divisor=32))
    actual = Predictor(model, 'cpu', compile=False)(image).mask
    assert (actual == expected[:70, :90]).mean() > 0.999


class PeakSizeRecorder(TorchDispatchMode):
    """Record the element count of the largest float tensor of any operator."""

    element_count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            self.element_count = max(self.element_count, result.numel())
        return result


def test_predictor_does_not_hold_full_size_logits():
    cfg = read_config_file(QUICK_CONFIG)
    cfg.model.decode_head.num_classes = 150
    predictor = Predictor(build_model(cfg), 'cpu', compile=False, resize=64)
    with PeakSizeRecorder() as recorder:
        assert predictor(np.zeros((1000, 1100, 3), np.uint8)).mask.shape == (1000, 1100)
    assert recorder.element_count < 150 * 1000 * 1100 / 10


def test_test_command_does_not_hold_full_size_logits(run_test_command, tmp_path):
    save_image(tmp_path / 'data/val/a.png', np.zeros((3900, 3900, 3)))
    save_image(tmp_path / 'data/valannot/a.png', np.tri(3900))
    with PeakSizeRecorder() as recorder:
        run_test_command(data=tmp_path / 'data')
    assert recorder.element_count < 11 * 3900 * 3900 / 10


@pytest.mark.parametrize('flags', [(), ('--tta',)], ids=['one view', 'TTA'])
def test_bounded_step_equals_upstream_step(flags, run_test_command, monkeypatch):
    expected = parse_miou(run_test_command(*flags).out)
    monkeypatch.setattr('mmseg_ext.engine.loops.bounded_step.MAX_LOGITS', 0)
    assert parse_miou(run_test_command(*flags).out) == pytest.approx(expected, abs=0.05)
