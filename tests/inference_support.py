"""Models and comparisons for the inference tests."""

from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config
from mmseg.apis import inference_model
from torch import nn

from mmseg_ext.checkpoints.model_loading import build_model
from mmseg_ext.compat.inference_modules import is_batch_norm
from mmseg_ext.config.loading import read_config_file
from mmseg_ext.inference.verification import create_probe_image
from mmseg_ext.models.decode_heads.base import get_last_head

FORMAT_1 = Path(__file__).parent / 'released/format1'
#: A small trained model, for tests that must not train one.
RELEASED_CHECKPOINT = FORMAT_1 / 'iter_100.pth'
GATED_CONFIG = 'hanet_cenet-ram-am_1xb10-20k_camvid-360x480'
SLIDE_OVERRIDES = {
    'model.test_cfg': dict(mode='slide', crop_size=(40, 48), stride=(17, 30))
}


def build_calibrated_model(config, transforms=(), **overrides):
    """Build a random model with batch statistics that make its masks non-constant."""
    cfg = config if isinstance(config, Config) else read_config_file(config)
    cfg.merge_from_dict(overrides)
    cfg.test_dataloader.dataset.pipeline = [
        dict(type='LoadImageFromFile'),
        *transforms,
        dict(type='PackSegInputs'),
    ]
    torch.manual_seed(0)
    model = build_model(cfg)
    for module in model.modules():
        if is_batch_norm(module):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1)
            nn.init.uniform_(module.bias, -0.2, 0.2)
    images = np.stack([create_probe_image((96, 128), seed) for seed in range(4)])
    inputs = (torch.from_numpy(images).permute(0, 3, 1, 2) - 120.0) / 58
    with torch.no_grad():
        model.train()(inputs)
        # Without centered logits, one class would be the argmax everywhere.
        get_last_head(model).conv_seg.bias -= model.eval()(inputs).mean(dim=(0, 2, 3))
    return model


def predict_upstream(model, image):
    """Return MMSeg's data sample for the RGB `image`."""
    return inference_model(model, image[..., ::-1].copy())


def compute_agreement(actual, expected):
    """Return the fraction of equal elements in two masks of the same shape."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    return (actual == expected).mean()
