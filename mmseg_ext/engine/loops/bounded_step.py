"""Predict evaluation samples that are padded, or too large for MMSeg's step."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from ...datasets.transforms.scale import CONTENT_KEY, get_content_size
from ...errors import InputError
from ...inference.backends.base import BackendOptions
from ...inference.backends.eager import EagerBackend
from ...inference.model import MAX_CLASSES, is_standard_segmentor
from ...inference.pipeline import InferencePipeline
from ...inference.tiling import MAX_LOGITS, MAX_UNTILED_PIXELS, TileBudget
from ...inference.views import ImageView
from ...models.introspection import unwrap_model

_FLIPPED_AXES = dict(vertical=0, horizontal=1)

#: A BGR image as (3, height, width), and its sample.
type _Input = tuple[Tensor, SegDataSample]


class BoundedStep:
    """Predicts as `Predictor` does, so its outputs have no `seg_logits`.

    It copies the weights at its first prediction, so create one per evaluation.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model = unwrap_model(model)

    @functools.cached_property
    def _pipeline(self) -> InferencePipeline:
        options = BackendOptions(device=str(next(self._model.parameters()).device))
        return InferencePipeline(EagerBackend(self._model, options))

    def is_required(self, batch: Mapping[str, Any]) -> bool:
        """Return whether MMSeg's step would keep padding or exceed the memory limit."""
        inputs = [item for views in _group_views(batch) for item in views]
        is_padded = any(CONTENT_KEY in sample for _, sample in inputs)
        if not (
            is_standard_segmentor(self._model)
            and self._model.num_classes <= MAX_CLASSES
            and len(inputs[0][0]) == 3
        ):
            if is_padded:
                raise InputError(
                    f"The test pipeline has 'Pad', which this "
                    f'{type(self._model).__name__} cannot undo. Pad with '
                    'model.data_preprocessor.test_cfg=dict(size_divisor=N) instead.'
                )
            return False
        budget = TileBudget(MAX_UNTILED_PIXELS, self._model.out_channels)
        output_pixels = sum(math.prod(sample.ori_shape) for _, sample in inputs)
        return (
            is_padded
            or output_pixels * budget.channel_count > MAX_LOGITS
            or not all(budget.allows_size(image.shape[1:]) for image, _ in inputs)
        )

    def predict_batch(self, batch: Mapping[str, Any]) -> list[SegDataSample]:
        """Return each sample with a uint8 `pred_sem_seg` on the model's device."""
        outputs = []
        for inputs in _group_views(batch):
            sample = inputs[0][1]
            views = [_convert_to_view(*item) for item in inputs]
            result = self._pipeline.segment_views(views, sample.ori_shape[:2])
            sample.pred_sem_seg = PixelData(data=result.mask)
            outputs.append(sample)
        return outputs


def _group_views(batch: Mapping[str, Any]) -> Iterator[list[_Input]]:
    """Yield the views of each image. Test-time augmentation has one list per view."""
    images, samples = batch['inputs'], batch['data_samples']
    if isinstance(images[0], Tensor):
        images, samples = [images], [samples]
    for index in range(len(images[0])):
        yield [(x[index], s[index]) for x, s in zip(images, samples, strict=True)]


def _convert_to_view(image: Tensor, sample: SegDataSample) -> ImageView:
    return ImageView(
        image.flip(0).permute(1, 2, 0)[None],
        get_content_size(image.shape[1:], sample.metainfo),
        _FLIPPED_AXES[sample.flip_direction] if sample.get('flip') else None,
    )
