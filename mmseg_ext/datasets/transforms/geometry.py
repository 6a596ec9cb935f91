"""Random scaling, cropping, rotation and flipping of one sample."""

import math
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets import PackSegInputs
from mmseg.registry import TRANSFORMS

from ...errors import InputError
from ...rows import RowSpan

_INTERPOLATIONS = {'bilinear': cv2.INTER_LINEAR, 'bicubic': cv2.INTER_CUBIC}
_CROP_ATTEMPTS = 10


class CenteredIndex(int):
    """A sample index that requests a crop around `center`, as (y, x) fractions.

    Every MMSeg dataset passes its index to the pipeline, as `sample_idx`.
    """

    center: tuple[float, float] | None

    def __new__(cls, index: int, center: tuple[float, float] | None = None) -> Self:
        self = super().__new__(cls, index)
        self.center = center
        return self


class CropParameters(NamedTuple):
    """One random draw of `RandomScaleCrop`. The operations apply in field order."""

    #: The window of the source image.
    rows: slice
    columns: slice
    #: The height and width that the window is resized to.
    size: tuple[int, int]
    #: The padding above, below, left and right.
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    #: The counterclockwise rotation, in multiples of 90 degrees.
    quarter_turns: int = 0
    flip: bool = False
    #: The sampled scale, which `size` approximates.
    ratio: float = 1.0

    def update_metadata(self, results: dict[str, Any], source_height: int) -> None:
        """Record the crop in a pipeline's `results`, apart from `img_shape`."""
        height, (above, below) = self.size[0], self.padding[:2]
        span = RowSpan(*results.get('row_span', ())).window(
            self.rows.start, self.rows.stop, source_height
        )
        scale_x, scale_y = results.get('scale_factor', (1, 1))
        results.update(
            row_span=tuple(span.window(-above, height + below, height)),
            scale_factor=(scale_x * self.ratio, scale_y * self.ratio),
            flip=self.flip,
            flip_direction='horizontal' if self.flip else None,
        )


@TRANSFORMS.register_module()
class RandomScaleCrop(BaseTransform):
    """A random scale, crop and horizontal flip, which resizes only the crop.

    It records the crop's `row_span`, for height gates.

    Args:
        crop_size: The output's height and width.
        ratio_range: The scale is uniform in this range.
        scale: The long and short edge lengths that a ratio of 1 fits the image to,
            as in `RandomResize`. Defaults to the size of the image.
        cat_max_ratio: Resample while one class covers this fraction of the crop.
        pad_evenly: Center a small image in zero padding. Otherwise the data
            preprocessor pads its bottom and right edges.
        interpolation: 'bilinear' or 'bicubic'.
        any_way_up: Also rotate the crop by a random multiple of 90 degrees, for
            overhead imagery. A non-square crop is rotated by 0 or 180 degrees.
    """

    def __init__(
        self,
        crop_size: tuple[int, int],
        ratio_range: tuple[float, float] = (0.5, 2.0),
        flip_prob: float = 0.5,
        scale: tuple[int, int] | None = None,
        cat_max_ratio: float = 1.0,
        pad_evenly: bool = False,
        interpolation: str = 'bilinear',
        ignore_index: int = 255,
        any_way_up: bool = False,
    ) -> None:
        if min(crop_size) < 1:
            raise InputError(
                f'RandomScaleCrop.crop_size must be positive, got {crop_size}.'
            )
        if not 0 < ratio_range[0] <= ratio_range[1]:
            raise InputError(
                'RandomScaleCrop.ratio_range must satisfy 0 < minimum <= maximum, got '
                f'{ratio_range}.'
            )
        if interpolation not in _INTERPOLATIONS:
            raise InputError(
                "RandomScaleCrop.interpolation must be 'bilinear' or 'bicubic', got "
                f'{interpolation!r}.'
            )
        self.crop_size = crop_size
        self.ratio_range = ratio_range
        self.flip_prob = flip_prob
        self.scale = scale
        self.cat_max_ratio = cat_max_ratio
        self.pad_evenly = pad_evenly
        self.interpolation = interpolation
        self.ignore_index = ignore_index
        self.any_way_up = any_way_up

    @property
    def reads_labels(self) -> bool:
        """Whether `sample_parameters` needs the mask."""
        return self.cat_max_ratio < 1

    def sample_parameters(
        self, shape: tuple[int, int], labels: np.ndarray | None, index: int | None
    ) -> CropParameters:
        """Draw a crop of an image of `shape`, from NumPy's global generator.

        Args:
            labels: The mask, if `reads_labels`.
            index: The sample's index. A `CenteredIndex` constrains the window.
        """
        ratio = np.random.uniform(*self.ratio_range)
        if self.scale:
            ratio *= min(max(self.scale) / max(shape), min(self.scale) / min(shape))
        height, width = (
            min(crop_length, math.ceil(length * ratio))
            for length, crop_length in zip(shape, self.crop_size, strict=True)
        )
        center_y, center_x = getattr(index, 'center', None) or (None, None)
        for _ in range(_CROP_ATTEMPTS):
            rows = _sample_window(shape[0], round(height / ratio), center_y)
            columns = _sample_window(shape[1], round(width / ratio), center_x)
            if labels is None or self._has_mixed_classes(labels[rows, columns]):
                break
        flip = bool(np.random.rand() < self.flip_prob)
        quarter_turns = np.random.randint(4) if self.any_way_up else 0
        if self.crop_size[0] != self.crop_size[1]:
            quarter_turns -= quarter_turns % 2
        size = height, width
        return CropParameters(
            rows, columns, size, self._compute_padding(size), quarter_turns, flip, ratio
        )

    def apply_parameters(self, results: dict[str, Any], crop: CropParameters) -> None:
        """Crop the image and masks in `results`. `gather_crops` does so in batches."""
        crop.update_metadata(results, len(results['img']))
        # INTER_NEAREST would shift masks half a pixel against the image.
        mask_settings = cv2.INTER_NEAREST_EXACT, self.ignore_index
        fields = dict.fromkeys(results.get('seg_fields', ()), mask_settings)
        fields['img'] = _INTERPOLATIONS[self.interpolation], 0
        for key, (method, fill_value) in fields.items():
            window = results[key][crop.rows, crop.columns]
            window = cv2.resize(window, crop.size[::-1], interpolation=method)
            if any(crop.padding):
                window = cv2.copyMakeBorder(
                    window, *crop.padding, cv2.BORDER_CONSTANT, value=fill_value
                )
            if crop.quarter_turns:
                window = np.ascontiguousarray(np.rot90(window, crop.quarter_turns))
            results[key] = cv2.flip(window, 1) if crop.flip else window
        results['img_shape'] = results['img'].shape[:2]

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        labels = results['gt_seg_map'] if self.reads_labels else None
        crop = self.sample_parameters(
            results['img'].shape[:2], labels, results.get('sample_idx')
        )
        self.apply_parameters(results, crop)
        return results

    def _has_mixed_classes(self, labels: np.ndarray) -> bool:
        # A grid of about 100 by 100 pixels estimates the class fractions.
        row_step, column_step = (max(length // 100, 1) for length in labels.shape)
        counts = np.bincount(
            labels[::row_step, ::column_step].ravel(), minlength=self.ignore_index + 1
        )
        counts[self.ignore_index] = 0
        return bool(counts.max() < self.cat_max_ratio * counts.sum())

    def _compute_padding(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        if not self.pad_evenly:
            return 0, 0, 0, 0
        rows, columns = self.crop_size[0] - size[0], self.crop_size[1] - size[1]
        return rows // 2, rows - rows // 2, columns // 2, columns - columns // 2


def _sample_window(length: int, window_length: int, center: float | None) -> slice:
    """Sample a window on an axis of `length`. It contains the fraction `center`."""
    count = min(length, max(window_length, 1))
    if center is None:
        start = np.random.randint(length - count + 1)
    else:
        start = int(center * length) - np.random.randint(count)
        start = min(max(start, 0), length - count)
    return slice(start, start + count)


@TRANSFORMS.register_module()
class PackSegInputsWithRows(PackSegInputs):
    """`PackSegInputs` that also keeps `row_span`, which height gates need."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.meta_keys: tuple[str, ...] = (*self.meta_keys, 'row_span')
