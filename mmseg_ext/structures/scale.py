"""Rules for the resolution at which a model processes an image.

Sizes are computed in branch-free integer arithmetic, so that an ONNX export can trace
the same code with symbolic sizes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ..compat.symbolic import sym_max, sym_min
from ..errors import InputError

Size = tuple[int, int]
SCALE_MODES = ('resize', 'tile')
# Upscaling stops at this multiple of short_side, so that a thin strip stays small.
_MAX_UPSCALED_LENGTH = 16


class ResizePlan(NamedTuple):
    """An area average to `area_size`, then a bilinear resize to `size`."""

    area_size: Size
    size: Size


def _scale_size(size: Sequence[int], numerator: int, denominator: int) -> Size:
    height, width = (
        sym_max((2 * length * numerator + denominator) // (2 * denominator), 1)
        for length in size
    )
    return height, width


def _is_greater(value: int, limit: int) -> int:
    """Return 1 if `value` exceeds the positive `limit`, else 0."""
    return sym_min((value - 1) // limit, 1)


@dataclass(frozen=True)
class ScalePolicy:
    """Whether objects scale with the frame ('resize') or with the pixel ('tile').

    Args:
        short_side: For 'resize', the length to which an image's shorter edge is
            resized, or the (minimum, maximum) to which it is clamped.
        long_side: Instead of `short_side`, the longest edge in training. An image
            over 1.5 times as long is downscaled to it.
    """

    mode: str
    short_side: int | Sequence[int] | None = None
    long_side: int | None = None

    def __post_init__(self) -> None:
        if self.mode not in SCALE_MODES:
            raise InputError(
                f"input_scale.mode must be 'resize' or 'tile', got {self.mode!r}."
            )
        lengths = self._get_limits()
        is_valid = (
            (self.short_side is None or self.long_side is None)
            and len(lengths) == 2
            and all(type(length) is int for length in lengths)
            and 0 < lengths[0] <= lengths[1]
        )
        if self.mode == 'resize' and not is_valid:
            raise InputError(
                "input_scale with mode='resize' requires short_side, as a positive "
                f'integer or as (minimum, maximum), got {self.to_config()}.'
            )

    @classmethod
    def from_config(cls, section: Mapping[str, Any] | None) -> 'ScalePolicy | None':
        """Parse an `input_scale` section. Return None if `section` is None."""
        if section is None:
            return None
        try:
            return cls(**section)
        except TypeError as error:
            raise InputError(
                "input_scale must be dict(mode='resize', short_side=N) or "
                f"dict(mode='tile'), got {section!r}."
            ) from error

    def to_config(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def _get_limits(self) -> tuple[Any, ...]:
        limits = self.long_side if self.short_side is None else self.short_side
        return tuple(limits) if isinstance(limits, list | tuple) else (limits, limits)

    def plan_resize(self, size: Size) -> ResizePlan:
        """Return the resize for an image of `size`, as (height, width)."""
        if self.mode == 'tile':
            return ResizePlan(size, size)
        short_edge, long_edge = sym_min(*size), sym_max(*size)
        minimum, maximum = self._get_limits()
        if self.short_side is None:
            # The length of a panorama is unrelated to the scale of its objects.
            extent = sym_min(long_edge, 2 * short_edge)
            is_large = _is_greater(2 * extent, 3 * maximum)
            resized = _scale_size(size, extent + is_large * (maximum - extent), extent)
            return ResizePlan(resized, resized)
        minimum = sym_min(
            minimum, _MAX_UPSCALED_LENGTH * minimum * short_edge // long_edge
        )
        reduced = sym_min(short_edge, maximum)
        return ResizePlan(
            _scale_size(size, reduced, short_edge),
            _scale_size(size, sym_max(reduced, minimum), short_edge),
        )


@dataclass(frozen=True)
class FixedResize:
    """A test pipeline's `Resize` to `scale`, which is (width, height).

    Bilinear interpolation skips pixels beyond a factor of 2, so there it averages.
    """

    scale: Sequence[int]
    keep_ratio: bool

    def to_config(self) -> dict[str, Any]:
        return asdict(self)

    def plan_resize(self, size: Size) -> ResizePlan:
        """Return the resize for an image of `size`, as (height, width)."""
        height, width = self.scale[1], self.scale[0]
        if self.keep_ratio:
            by_long = _scale_size(size, max(self.scale), sym_max(*size))
            by_short = _scale_size(size, min(self.scale), sym_min(*size))
            height, width = map(sym_min, by_long, by_short)
        area_height, area_width = (
            old + _is_greater(old, 2 * new + 1) * (new - old)
            for old, new in zip(size, (height, width), strict=True)
        )
        return ResizePlan((area_height, area_width), (height, width))


ResizeRule = ScalePolicy | FixedResize


def parse_resize_rule(section: Mapping[str, Any]) -> ResizeRule:
    """Return the rule whose `to_config` is `section`."""
    return ScalePolicy(**section) if 'mode' in section else FixedResize(**section)
