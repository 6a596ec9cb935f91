"""Utilities for all tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mmseg
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from PIL import Image

from mmseg_ext import config_path

ROOT = Path(__file__).resolve().parents[1]
UPSTREAM_ROOT = Path(mmseg.__file__).parent / '.mim'
QUICK_CONFIG = config_path('cenet-ram-am_quick_camvid')
FAST_SCNN = (
    UPSTREAM_ROOT / 'configs/fastscnn/fast_scnn_8xb4-160k_cityscapes-512x1024.py'
)
SHORT_RUN = (
    'train_cfg.max_iters=4',
    'train_dataloader.batch_size=2',
    'train_dataloader.num_workers=0',
    'train_dataloader.persistent_workers=False',
    'val_dataloader.num_workers=0',
    'val_dataloader.persistent_workers=False',
)
needs_cuda = pytest.mark.gpu
DEVICES = ['cpu', pytest.param('cuda', marks=needs_cuda)]


def build_model(name, **overrides):
    cfg = Config.fromfile(config_path(name))
    cfg.merge_from_dict(overrides)
    model = MODELS.build(cfg.model)
    model.init_weights()
    return model


def create_random_batch(size, num_classes, batch_size=2):
    """Return a dataloader batch with some ignored pixels."""
    samples = []
    for _ in range(batch_size):
        labels = torch.randint(max(num_classes, 2), (1, *size))
        labels[:, 1:2] = 255
        samples.append(
            SegDataSample(
                gt_sem_seg=PixelData(data=labels),
                metainfo=dict(ori_shape=size, img_shape=size),
            )
        )
    images = torch.randint(256, (batch_size, 3, *size), dtype=torch.uint8)
    return dict(inputs=list(images), data_samples=samples)


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)


def read_image(path):
    with Image.open(path) as image:
        return np.array(image)


def run_python(*args, cwd=None, path=ROOT, check=True):
    search_path = os.pathsep.join(filter(None, [str(path), os.getenv('PYTHONPATH')]))
    result = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env={**os.environ, 'PYTHONPATH': search_path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    if check:
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result


def read_logged_values(work_dir, key):
    """Return every value of `key` that the runs in a work directory logged."""
    files = sorted(Path(work_dir).glob('*/vis_data/scalars.json'))
    rows = [json.loads(line) for f in files for line in f.read_text().splitlines()]
    return [row[key] for row in rows if key in row]


def parse_miou(output):
    return float(output.rpartition('mIoU: ')[2].split()[0])
