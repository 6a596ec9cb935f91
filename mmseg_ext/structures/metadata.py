"""Typed descriptions of a model's classes and of how it predicts."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..compat.symbolic import sym_max
from .scale import Size

_GOLDEN_RATIO_CONJUGATE = 0.618034


class ClassMetadata(NamedTuple):
    """The name and the RGB color of each class id."""

    classes: tuple[str, ...]
    palette: tuple[tuple[int, ...], ...]


class InputPadding(NamedTuple):
    """The padding that a data preprocessor adds at the bottom and right."""

    size_divisor: int | None = None
    min_size: Size | None = None

    @property
    def is_enabled(self) -> bool:
        return bool(self.size_divisor or self.min_size)

    def compute_padded_size(self, size: Sequence[int]) -> Size:
        """Return the (height, width) after padding. `size` may be symbolic."""
        divisor = self.size_divisor or 1
        height, width = ((length + divisor - 1) // divisor * divisor for length in size)
        if self.min_size:
            return sym_max(height, self.min_size[0]), sym_max(width, self.min_size[1])
        return height, width


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """The properties of a model that preprocessing and postprocessing depend on."""

    class_metadata: ClassMetadata
    #: The number of logit channels: 1 for a head with `threshold`.
    channel_count: int
    #: The probability above which a one-channel head predicts class 1.
    threshold: float | None = None
    #: The `align_corners` of the resize from logits to the image's size.
    align_corners: bool = False
    #: The 16-bit pixel value that maps to 255.
    image_max_value: int | None = None
    #: Whether the output depends on the input's row span, as with height gates.
    is_row_aware: bool = False
    #: The config of each transform. Empty means that images are used unchanged.
    test_pipeline: tuple[Mapping[str, Any], ...] = ()
    padding: InputPadding = field(default_factory=InputPadding)
    #: The crop size and the stride of slide inference. None for whole inference.
    slide_settings: tuple[Size, Size] | None = None
    #: False if the model may require a scale policy that was not recorded.
    is_scale_known: bool = True


def get_class_metadata(
    metainfo: Mapping[str, Any] | None, num_classes: int
) -> ClassMetadata:
    """Read a dataset's `metainfo`, and generate the names or colors that it lacks."""
    class_count = max(num_classes, 2)
    classes, palette = (
        list((metainfo or {}).get(key) or ()) for key in ('classes', 'palette')
    )
    if num_classes == 1 == len(classes):
        classes, palette = ['background', *classes], [(0, 0, 0), *palette]
    if len(classes) != class_count:
        classes = [f'class {index}' for index in range(class_count)]
    if len(palette) != class_count:
        palette = generate_distinct_colors(class_count)
    return ClassMetadata(
        tuple(map(str, classes)), tuple(tuple(map(int, color)) for color in palette)
    )


def generate_distinct_colors(count: int) -> list[tuple[int, ...]]:
    """Return `count` RGB colors: black, then hues that are a golden angle apart."""
    colors = (
        colorsys.hsv_to_rgb(
            index * _GOLDEN_RATIO_CONJUGATE % 1, 0.9, (1, 0.7)[index // 5 % 2]
        )
        for index in range(count - 1)
    )
    return [(0, 0, 0), *(tuple(round(255 * value) for value in rgb) for rgb in colors)]
