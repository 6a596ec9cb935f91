"""`Predictor` returns the results of MMSeg's inference."""

import numpy as np
import pytest
import torch
from inference_support import (
    GATED_CONFIG,
    SLIDE_OVERRIDES,
    build_calibrated_model,
    compute_agreement,
    predict_upstream,
)
from mmseg.apis import inference_model
from support import QUICK_CONFIG, read_image

from mmseg_ext import Predictor, load_model
from mmseg_ext.inference.forward_spec import ForwardSpec, run_eager_forward
from mmseg_ext.inference.fused_forward import FusedForward
from mmseg_ext.inference.model import InferenceModel
from mmseg_ext.inference.verification import create_probe_image

SIZE = (71, 93)
RESIZE = dict(type='Resize', scale=(64, 48), keep_ratio=True)
PADDING_OVERRIDES = {'model.data_preprocessor.test_cfg': dict(size_divisor=32)}
CASES = {
    'C-ENet': (QUICK_CONFIG, [], {}),
    'ENet, resized': ('enet_1xb10-20k_camvid-360x480', [RESIZE], {}),
    'DCF-DeepLab': ('dcf-deeplab_quick_camvid', [], {}),
    'one channel': (
        QUICK_CONFIG,
        [],
        {'model.decode_head.num_classes': 1, 'model.decode_head.threshold': 0.4},
    ),
    'BGR and gamma': (
        QUICK_CONFIG,
        [dict(type='AdjustGamma', gamma=2)],
        {'model.data_preprocessor.bgr_to_rgb': False},
    ),
    'gated, padded': (GATED_CONFIG, [], PADDING_OVERRIDES),
    'gated, sliding': (GATED_CONFIG, [], SLIDE_OVERRIDES),
    'gated, sliding, padded, resized': (
        GATED_CONFIG,
        [RESIZE],
        SLIDE_OVERRIDES | PADDING_OVERRIDES,
    ),
    'upstream': ('mmseg::fast_scnn_8xb4-160k_cityscapes-512x1024', [RESIZE], {}),
    'upstream cascade': ('mmseg::ocrnet_hr18s_4xb2-40k_cityscapes-512x1024', [], {}),
}


@pytest.fixture(scope='module', params=CASES)
def model(request):
    config, transforms, overrides = CASES[request.param]
    return build_calibrated_model(config, transforms, **overrides)


def test_predictor_equals_inference_model(model):
    image, predictor = create_probe_image(SIZE), Predictor(model, 'cpu', compile=False)
    sample = predict_upstream(model, image)
    expected_mask, scores = sample.pred_sem_seg.data[0], sample.seg_logits.data
    # A random cascade predicts one class, so only its probabilities are informative.
    if not isinstance(model.decode_head, torch.nn.ModuleList):
        assert len(expected_mask.unique()) > 1
    result = predictor(image, probabilities=True)
    for mask in (predictor(image).mask, result.mask):
        assert mask.dtype == np.uint8
        assert compute_agreement(mask, expected_mask) > 0.999
    expected = scores.softmax(0) if len(scores) > 1 else torch.cat([1 - scores, scores])
    np.testing.assert_allclose(result.probabilities, expected, atol=2e-3)


def test_fused_forward_equals_eager_forward(model):
    network = InferenceModel(model)
    images = torch.from_numpy(create_probe_image(SIZE))[None]
    for mask_size in (SIZE, (150, 100)):
        spec = ForwardSpec(SIZE, network.compute_padded_size(SIZE), mask_size)
        expected = run_eager_forward(network, spec, images)
        assert compute_agreement(FusedForward(network, spec)(images), expected) > 0.999


def test_checkpoint_reproduces_masks_of_test_command(
    run_test_command, trained_run, scenes, tmp_path
):
    run_test_command('--out', tmp_path / 'out')
    paths = sorted(scenes.glob('val/*'))
    expected = [read_image(tmp_path / 'out' / path.name) for path in paths]
    results = Predictor(trained_run.checkpoint)(paths)
    for result, mask in zip(results, expected, strict=True):
        assert compute_agreement(result.mask, mask) > 0.9995
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    model = load_model(trained_run.checkpoint, device)
    assert model.dataset_meta['classes'][0] == 'sky'
    sample = inference_model(model, str(paths[0]))
    np.testing.assert_array_equal(sample.pred_sem_seg.data[0].cpu(), expected[0])
