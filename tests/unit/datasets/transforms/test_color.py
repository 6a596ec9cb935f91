import numpy as np
import pytest
import torch
from mmseg.datasets import PhotoMetricDistortion
from scipy.ndimage import gaussian_filter
from scipy.stats import wasserstein_distance
from support import DEVICES
from torchvision.transforms.v2 import functional as torchvision

from mmseg_ext.datasets.transforms import color


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('name', ['brightness', 'contrast', 'saturation', 'hue'])
def test_adjustments_match_torchvision(name, device):
    images = torch.randint(256, (3, 3, 9, 9), device=device).float()
    images[:, :, 0] = 77
    changes = torch.tensor([-0.25, 0, 0.2], device=device)
    actual = getattr(color, f'adjust_{name}')(images, changes.view(3, 1, 1, 1))
    for image, change, result in zip(images, changes.tolist(), actual, strict=True):
        amount = change if name == 'hue' else 1 + change
        expected = 255 * getattr(torchvision, f'adjust_{name}')(image / 255, amount)
        torch.testing.assert_close(result.clamp(0, 255), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize('device', DEVICES)
def test_blur_matches_scipy(device):
    images, sigmas = 255 * torch.rand(2, 3, 12, 7), [0.15, 1.3]
    actual = color.apply_gaussian_blur(
        images.to(device), torch.tensor(sigmas).to(device), 4
    ).cpu()
    for image, sigma, result in zip(images, sigmas, actual, strict=True):
        expected = gaussian_filter(
            image.numpy(), sigma, mode='nearest', radius=4, axes=(1, 2)
        )
        torch.testing.assert_close(
            result, torch.from_numpy(expected), atol=1e-3, rtol=0
        )


def test_photometric_distortion_matches_upstream_distribution():
    pixels = np.array(
        [[[200, 40, 90], [30, 120, 100], [250, 240, 10], [90, 90, 90]]], np.uint8
    )
    upstream = PhotoMetricDistortion()
    expected = np.stack(
        [upstream(dict(img=pixels[..., ::-1].copy()))['img'] for _ in range(3000)]
    )
    batch = torch.tensor(pixels).permute(2, 0, 1).float().expand(3000, -1, -1, -1)
    actual = color.BatchPhotoMetricDistortion()(batch).permute(0, 2, 3, 1).numpy()
    for a, b in zip(
        actual.reshape(3000, -1).T, expected[..., ::-1].reshape(3000, -1).T, strict=True
    ):
        # In levels of 255. MMSeg rounds down after each step.
        assert wasserstein_distance(a, b) < 3


def test_cast_scales_channels_independently():
    images = torch.tensor([0.0, 51, 255]).expand(200, 3, 1, 3)
    gains = color.BatchColorJitter(cast=0.2)(images)[:, :, 0, 1] / 51
    assert 0.8 <= gains.min() < 0.82
    assert 1.18 < gains.max() <= 1.2
    assert gains.T.corrcoef()[0, 1:].abs().max() < 0.25


def test_gamma_covers_its_range_and_preserves_extremes():
    images = torch.tensor([0.0, 51, 255]).expand(200, 3, 1, 3)
    black, gray, white = color.BatchColorJitter(gamma=0.5)(images)[:, 0, 0].T
    exponents = (gray / 255).log() / torch.tensor(0.2).log()
    assert 0.5 <= exponents.min() < 0.55
    assert 1.45 < exponents.max() <= 1.5
    assert black.max() < 0.5
    assert (white == 255).all()
