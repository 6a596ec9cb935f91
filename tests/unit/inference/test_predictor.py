import numpy as np
import pytest
import torch
from inference_support import (
    FORMAT_1,
    GATED_CONFIG,
    RELEASED_CHECKPOINT,
    SLIDE_OVERRIDES,
    build_calibrated_model,
    compute_agreement,
)
from PIL import Image
from support import read_image

from mmseg_ext import InputError, Predictor
from mmseg_ext.inference import predict_files
from mmseg_ext.inference.verification import create_probe_image
from mmseg_ext.models.layers import HeightGate


@pytest.fixture(scope='module')
def predictor():
    return Predictor(RELEASED_CHECKPOINT, compile=False)


def test_predictor_accepts_every_image_type(predictor):
    path = FORMAT_1 / 'images/00.png'
    image = read_image(path)
    read_only = image.copy()
    read_only.flags.writeable = False
    inputs = [
        str(path),
        Image.fromarray(image),
        np.dstack([image, image[..., 0]]),
        image[..., ::-1].copy()[..., ::-1],
        torch.from_numpy(image),
        read_only,
    ]
    expected = predictor(image).mask
    for result in [*predictor(inputs), *predictor(np.stack([image] * 2))]:
        assert compute_agreement(result.mask, expected) > 0.9995
    assert predictor(image[:1, :1, 0]).mask.shape == (1, 1)
    assert predictor([]) == []


@pytest.mark.parametrize(
    'image',
    [
        np.zeros((8, 9, 3)),
        np.zeros((3, 8, 9), np.uint8),
        np.zeros((0, 9, 3), np.uint8),
        None,
    ],
)
def test_predictor_rejects_invalid_array(predictor, image):
    with pytest.raises(InputError, match='uint8'):
        predictor(image)


@pytest.mark.parametrize(
    'options', [dict(precision='half'), dict(max_pixels=1), dict(resize=0)], ids=str
)
def test_predictor_rejects_invalid_option(options):
    (name,) = options
    with pytest.raises(InputError, match=f'{name} must be'):
        Predictor(RELEASED_CHECKPOINT, **options)


def test_predict_files_rejects_invalid_arguments(predictor, tmp_path):
    with pytest.raises(InputError, match='inputs must be a list'):
        predict_files(predictor, 'photo.jpg', tmp_path)
    with pytest.raises(InputError, match='output_types must'):
        predict_files(predictor, ['photo.jpg'], tmp_path, output_types=['mask'])


def test_stream_keeps_gate_state_per_thread():
    model = build_calibrated_model(GATED_CONFIG, **SLIDE_OVERRIDES)
    predictor = Predictor(model, 'cpu', compile=False)
    images = [create_probe_image((60 + seed, 50), seed) for seed in range(12)]
    thread_count = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        results = predictor(images)
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(thread_count)
    for image, result in zip(images, results, strict=True):
        assert compute_agreement(result.mask, predictor(image).mask) > 0.999


def test_gates_receive_row_positions_of_each_tile(monkeypatch):
    predictor = Predictor(
        build_calibrated_model(GATED_CONFIG), 'cpu', compile=False, max_pixels=128 * 128
    )
    position_ranges, compute_logits = set(), HeightGate.compute_coarse_logits

    def record_positions(gate, source, positions):
        position_ranges.add(tuple(positions[0, [0, -1]].tolist()))
        return compute_logits(gate, source, positions)

    monkeypatch.setattr(HeightGate, 'compute_coarse_logits', record_positions)
    assert predictor(create_probe_image((320, 128))).mask.shape == (320, 128)
    # Rows 0 to 128, 96 to 224 and 192 to 320, in 16 bins of 20.
    assert position_ranges == {(0, 6), (4, 10), (9, 15)}
