"""Augment and normalize a training batch on its device."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.models import SegDataPreProcessor
from mmseg.registry import MODELS
from mmseg.utils import ConfigType, stack_batch
from torch import Tensor, nn

from ..compat.training_state import is_normalization_enabled
from ..runtime.transfer import move_to_device
from ..structures.batch import create_valid_mask


class BatchAugmentation(nn.Module):
    """A random transform of float RGB (N, 3, H, W) images with values in [0, 255].

    Sampling is separate from application, so that a CUDA graph can replay the latter.
    """

    def sample_parameters(self, batch_size: int) -> Tensor:
        """Draw the parameters from PyTorch's CPU generator, in a fixed shape."""
        raise NotImplementedError

    def apply_parameters(self, images: Tensor, parameters: Tensor) -> Tensor:
        """Transform `images` deterministically, without host synchronization."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        parameters = move_to_device(self.sample_parameters(len(images)), images.device)
        return self.apply_parameters(images, parameters)


def sample_color_parameters(
    preprocessor: SegDataPreProcessor, batch_size: int
) -> list[Tensor]:
    """Draw the parameters of each `BatchAugmentation` in `preprocessor`."""
    return [
        augmentation.sample_parameters(batch_size)
        for augmentation in getattr(preprocessor, 'color_augments', ())
        if isinstance(augmentation, BatchAugmentation)
    ]


def prepare_images(
    preprocessor: SegDataPreProcessor,
    images: Tensor,
    valid_sizes: Tensor,
    color_parameters: Sequence[Tensor],
) -> Tensor:
    """Reorder the channels of a padded training batch, then augment and normalize it.

    Args:
        images: (N, C, H, W), in the pipeline's channel order and dtype.
        valid_sizes: The unpadded height and width of each image, as int64 (N, 2).
        color_parameters: The result of `sample_color_parameters`.
    """
    if preprocessor.channel_conversion and images.shape[1] == 3:
        images = images.flip(1)
    images = images.float()
    remaining_parameters = iter(color_parameters)
    with torch.autocast(images.device.type, enabled=False):
        for augmentation in getattr(preprocessor, 'color_augments', ()):
            if isinstance(augmentation, BatchAugmentation):
                parameters = next(remaining_parameters)
                images = augmentation.apply_parameters(images, parameters)
            else:
                images = augmentation(images)
    if is_normalization_enabled(preprocessor):
        images = (images - preprocessor.mean) / preprocessor.std
    # MMSeg pads after it normalizes.
    is_valid = create_valid_mask(valid_sizes, *images.shape[2:])
    return images.where(is_valid[:, None], preprocessor.pad_val)


@MODELS.register_module()
class BatchSegDataPreProcessor(SegDataPreProcessor):
    """A `SegDataPreProcessor` that augments and normalizes stacked training images.

    Args:
        color_augments: Configs of the modules to apply before normalization.
    """

    def __init__(
        self, color_augments: Sequence[ConfigType] = (), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.color_augments = nn.Sequential(*map(MODELS.build, color_augments))

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if not training:
            batch: dict[str, Any] = super().forward(data, training)
            return batch
        data = self.cast_data(data)
        images, samples = stack_batch(
            data['inputs'],
            data['data_samples'],
            size=self.size,
            size_divisor=self.size_divisor,
            seg_pad_val=self.seg_pad_val,
        )
        valid_sizes = torch.tensor([sample.img_shape for sample in samples])
        color_parameters = sample_color_parameters(self, len(images))
        images = prepare_images(
            self,
            images,
            move_to_device(valid_sizes, images.device),
            move_to_device(color_parameters, images.device),
        )
        return dict(inputs=images, data_samples=samples)
