"""Each pixel encodes its row, which must agree with the positions that a gate gets."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.config import ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from mmseg.registry import MODELS
from model_support import read_config
from torch import nn

from mmseg_ext import InputError

BIN_COUNT = PADDING_INDEX = 16
CITYSCAPES_CONFIG = 'hanet_r50-d16_4xb2-40k_cityscapes-768x768'
CAMVID_CONFIG = 'hanet_r50-d16_1xb10-4k_camvid-360x480'
WIDTH = 24
heights = st.integers(64, 200)


class SingleConvBackbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, stride=4, padding=1)

    def forward(self, images):
        return [self.conv(images)]


def remove_readers(steps):
    return [dict(step) for step in steps if not step['type'].startswith('Load')]


def create_batch(height, pipeline, batch_size=1):
    # BGR. Red is the row's relative position, and green is 0 only in padding.
    image = np.full((height, WIDTH, 3), 255, np.uint8)
    image[..., 2] = np.round(255 * (np.arange(height)[:, None] + 0.5) / height)
    sample = dict(
        img=image,
        img_path='image.png',
        img_shape=(height, WIDTH),
        ori_shape=(height, WIDTH),
        gt_seg_map=np.zeros((height, WIDTH), np.uint8),
        seg_fields=['gt_seg_map'],
    )
    transform = Compose(remove_readers(pipeline))
    return pseudo_collate([transform(dict(sample)) for _ in range(batch_size)])


def build_recording_model(test_cfg=None, **preprocessor_options):
    """Return a gated model, and a list of its (input image, gate positions) pairs."""
    config = ConfigDict(
        type='HANetEncoderDecoder',
        data_preprocessor=dict(
            type='BatchSegDataPreProcessor', bgr_to_rgb=True, **preprocessor_options
        ),
        backbone=dict(type=SingleConvBackbone),
        decode_head=dict(
            type='RAMAMHead', in_channels=4, num_classes=3, ram=False, am=False
        ),
        gates=[dict(target='backbone.conv', norm_cfg=dict(type='BN'))],
        test_cfg=test_cfg or dict(mode='whole'),
        probe_size=(8, 8),
    )
    model, batches, records = MODELS.build(config), [], []
    model.backbone.register_forward_pre_hook(lambda _, args: batches.append(args[0]))
    compute_logits = model.gates[0].compute_coarse_logits

    def record_positions(source, positions=None):
        default = [range(BIN_COUNT)] * len(source)
        rows = default if positions is None else positions.tolist()
        records.extend(zip(batches.pop(), rows, strict=True))
        return compute_logits(source, positions)

    model.gates[0].compute_coarse_logits = record_positions
    return model, records


def assert_positions_match_pixels(records):
    # A window may lie entirely in the padding.
    records = [(image, positions) for image, positions in records if image[1].any()]
    assert records
    for image, positions in records:
        column = image[1].sum(dim=0).argmax()
        relative_rows, is_content = image[0, :, column] / 255, image[1, :, column] > 0
        for index, position in enumerate(positions):
            # The pixels above and below the top edge of the coarse row.
            edge = index * image.shape[1] // BIN_COUNT
            neighbors = slice(max(edge - 1, 0), edge + 1)
            if position == PADDING_INDEX:
                assert not is_content[neighbors].all()
            elif not is_content[neighbors].any():
                # Padding below a crop has the positions of the rows that were cropped.
                last_row = relative_rows[is_content].max()
                assert BIN_COUNT * last_row - 1.33 < position
                assert last_row < 0.995
            else:
                # One source row plus the 8-bit rounding is under a third of a bin.
                bins = BIN_COUNT * relative_rows[neighbors][is_content[neighbors]]
                assert bins.min() - 1.33 < position < bins.max() + 0.33


@pytest.mark.parametrize('name', [CITYSCAPES_CONFIG, CAMVID_CONFIG])
@given(heights, st.integers(48, 160), st.integers(0, 10**6), st.booleans())
@torch.no_grad()
def test_positions_match_pixels_in_training(name, height, crop_height, seed, resize):
    pipeline = remove_readers(read_config(name).train_dataloader.dataset.pipeline)
    pipeline[0]['crop_size'] = (crop_height, WIDTH)
    if resize:
        pipeline.insert(0, dict(type='Resize', scale_factor=1.3, keep_ratio=True))
    model, records = build_recording_model(size_divisor=32)
    np.random.seed(seed)
    batch = model.data_preprocessor(create_batch(height, pipeline, 3), training=True)
    model(**batch, mode='loss')
    assert_positions_match_pixels(records)


@settings(max_examples=20)
@given(heights, st.integers(32, 120), st.floats(0.5, 1), st.sampled_from([1, 32]))
@torch.no_grad()
def test_positions_match_pixels_in_slide_inference(
    height, crop_height, stride_ratio, size_divisor
):
    stride = int(crop_height * stride_ratio), 12
    model, records = build_recording_model(
        dict(mode='slide', crop_size=(crop_height, 16), stride=stride)
    )
    model.data_preprocessor.test_cfg = dict(size_divisor=size_divisor)
    pipeline = read_config(CITYSCAPES_CONFIG).test_pipeline
    model.eval().test_step(create_batch(height, pipeline, 2))
    assert_positions_match_pixels(records)


@pytest.mark.parametrize('mode', ['whole', 'slide'])
@torch.no_grad()
def test_positions_match_pixels_in_test_time_augmentation(mode):
    model, records = build_recording_model(
        dict(mode=mode, crop_size=(64, 64), stride=(40, 40))
    )
    model.data_preprocessor.test_cfg = dict(size_divisor=32)
    tta_model = MODELS.build(dict(type='SegTTAModel', module=model.eval()))
    (augmentation,) = remove_readers(read_config(CITYSCAPES_CONFIG).tta_pipeline)
    choices = map(remove_readers, augmentation['transforms'])
    augmentation['transforms'] = list(filter(None, choices))
    tta_model.test_step(create_batch(150, [augmentation]))
    assert len(records) >= 6
    assert_positions_match_pixels(records)


@pytest.mark.parametrize(
    'step',
    [
        dict(type='RandomCrop', crop_size=(50, WIDTH)),
        dict(type='RandomScaleCrop', crop_size=(100, WIDTH), ratio_range=(1.5, 1.5)),
        dict(type='RandomFlip', prob=1.0, direction='vertical'),
    ],
)
def test_loss_rejects_sample_with_unknown_rows(step):
    model, _ = build_recording_model(size_divisor=1)
    batch = create_batch(100, [step, dict(type='PackSegInputs')])
    with pytest.raises(InputError, match='PackSegInputsWithRows'):
        model(**model.data_preprocessor(batch, training=True), mode='loss')
