"""Color augmentation of a batch on its device.

Images are float RGB (N, 3, H, W) in [0, 255]. A per-image `change` is (N, 1, 1, 1),
and 0 leaves the image unchanged.
"""

import math

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ...models.data_preprocessor import BatchAugmentation


def _compute_luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    luma: Tensor = 0.299 * red + 0.587 * green + 0.114 * blue
    return luma


def adjust_brightness(images: Tensor, change: Tensor) -> Tensor:
    return images * (1 + change)


def adjust_contrast(images: Tensor, change: Tensor) -> Tensor:
    return images + change * (
        images - _compute_luma(images).mean(dim=(2, 3), keepdim=True)
    )


def adjust_saturation(images: Tensor, change: Tensor) -> Tensor:
    return images + change * (images - _compute_luma(images))


def adjust_gamma(images: Tensor, change: Tensor) -> Tensor:
    return 255 * (images / 255).clamp_(min=1e-6) ** (1 + change)


def adjust_hue(images: Tensor, change: Tensor) -> Tensor:
    """Rotate the HSV hue by `change`, a fraction of the hue circle."""
    red, green, blue = images.split(1, dim=1)
    value = images.amax(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    scaled_hue = torch.where(
        value == red,
        green - blue,
        torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    sixths = scaled_hue / chroma.clamp(min=1e-6) + 6 * change
    phases = (torch.arange(5, 0, -2, device=images.device)[:, None, None] + sixths) % 6
    return value - chroma * torch.minimum(phases, 4 - phases).clamp(0, 1)


def apply_gaussian_blur(images: Tensor, sigmas: Tensor, radius: int) -> Tensor:
    """Blur each image by its entry in `sigmas` (N,), with replicate padding."""
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigmas[:, None]) ** 2).softmax(dim=1)
    kernels = kernels.repeat_interleave(images.shape[1], dim=0)[:, None]
    planes = F.pad(images.flatten(0, 1)[None], (radius,) * 4, mode='replicate')
    planes = F.conv2d(planes, kernels[..., None], groups=len(kernels))
    return F.conv2d(planes, kernels[:, :, None], groups=len(kernels)).reshape_as(images)


@MODELS.register_module()
class BatchColorJitter(BatchAugmentation):
    """Applies random color changes, each uniform in [-amount, amount] per image.

    The order of the changes is sampled once per batch.

    Args:
        brightness, contrast, saturation: The maximum deviation of a factor from 1.
        hue: The maximum rotation, as a fraction of the hue circle.
        gamma: The maximum deviation of the exponent from 1.
        cast: The maximum deviation of each channel's gain from 1.
    """

    def __init__(
        self,
        brightness: float = 0.0,
        contrast: float = 0.0,
        saturation: float = 0.0,
        hue: float = 0.0,
        gamma: float = 0.0,
        cast: float = 0.0,
    ) -> None:
        super().__init__()
        steps = (
            (adjust_brightness, brightness, 1),
            (adjust_contrast, contrast, 1),
            (adjust_saturation, saturation, 1),
            (adjust_hue, hue, 1),
            (adjust_gamma, gamma, 1),
            (adjust_brightness, cast, 3),
        )
        self.steps = [step for step in steps if step[1]]

    def sample_parameters(self, batch_size: int) -> Tensor:
        """Return (steps, N, 4): each step's index, then its change per channel."""
        parameters = torch.empty(len(self.steps), batch_size, 4)
        order = torch.randperm(len(self.steps)).tolist()
        for row, index in zip(parameters, order, strict=True):
            _, amount, channel_count = self.steps[index]
            row[:, 0] = index
            row[:, 1:] = amount * (2 * torch.rand(batch_size, channel_count) - 1)
        return parameters

    def apply_parameters(self, images: Tensor, parameters: Tensor) -> Tensor:
        can_branch = parameters.is_cpu and not torch.compiler.is_compiling()
        for row in parameters[..., None, None]:
            selected_index = row[0, 0]
            for index, (adjust, _, channel_count) in enumerate(self.steps):
                change = row[:, 1 : 1 + channel_count]
                if not can_branch:
                    # Reading the index would synchronize, so every step is computed.
                    images = adjust(images, change).where(
                        selected_index == index, images
                    )
                elif selected_index == index:
                    images = adjust(images, change)
            images = images.clamp_(0, 255)
        return images


@MODELS.register_module()
class BatchGaussianBlur(BatchAugmentation):
    """Blurs each image by a sigma that is uniform in `sigma_range`."""

    def __init__(self, sigma_range: tuple[float, float] = (0.15, 1.3)) -> None:
        super().__init__()
        self.sigma_range = sigma_range

    def sample_parameters(self, batch_size: int) -> Tensor:
        """Return each image's sigma."""
        return torch.empty(batch_size).uniform_(*self.sigma_range).clamp(min=1e-3)

    def apply_parameters(self, images: Tensor, parameters: Tensor) -> Tensor:
        return apply_gaussian_blur(
            images, parameters, math.ceil(3 * self.sigma_range[1])
        )


@MODELS.register_module()
class BatchPhotoMetricDistortion(BatchAugmentation):
    """MMSeg's `PhotoMetricDistortion`, with equal arguments and distribution."""

    def __init__(
        self,
        brightness_delta: float = 32,
        contrast_range: tuple[float, float] = (0.5, 1.5),
        saturation_range: tuple[float, float] = (0.5, 1.5),
        hue_delta: float = 18,
    ) -> None:
        super().__init__()
        self.brightness_range = (-brightness_delta, brightness_delta)
        self.contrast_range = contrast_range
        self.saturation_range = saturation_range
        # OpenCV's hue circle has 180 units.
        self.hue_range = (-hue_delta / 180, hue_delta / 180)

    def sample_parameters(self, batch_size: int) -> Tensor:
        """Return (9, N) uniform samples, which `apply_parameters` scales."""
        return torch.rand(9, batch_size)

    def apply_parameters(self, images: Tensor, parameters: Tensor) -> Tensor:
        uniform = parameters[..., None, None, None]

        def select_amount(
            row: int, bounds: tuple[float, float], default: int
        ) -> Tensor:
            low, high = bounds
            amount = low + (high - low) * uniform[row + 1]
            return torch.where(uniform[row] < 0.5, amount, default)

        contrast = select_amount(0, self.contrast_range, 1)
        is_contrast_first = uniform[2] < 0.5
        images = (images + select_amount(3, self.brightness_range, 0)).clamp_(0, 255)
        images = (images * torch.where(is_contrast_first, contrast, 1)).clamp_(0, 255)
        # HSV's saturation, which is clamped where the minimum channel reaches 0.
        value = images.amax(dim=1, keepdim=True)
        limit = value / (value - images.amin(dim=1, keepdim=True)).clamp(min=1e-6)
        factor = torch.minimum(select_amount(5, self.saturation_range, 1), limit)
        images = value - factor * (value - images)
        images = adjust_hue(images, select_amount(7, self.hue_range, 0))
        return (images * torch.where(is_contrast_first, 1, contrast)).clamp_(0, 255)
