"""Count the labels of a dataset's masks, independently of each file's encoding."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..datasets.validation.file_statistics import MaskStatistics
from ..errors import InputError, format_truncated_list
from ..io.binary_masks import MIN_FOREGROUND_LEVEL
from ..io.mask_decoding import GRAY_TO_COLOR
from ..io.masks import TRANSPARENT, format_color

Label = int | str
_MAX_EXAMPLE_PATHS = 10
_MAX_COLORS = 4096
_BLACK = format_color(0)


@dataclass
class LabelCounts:
    """The pixel count and the files of each label."""

    pixel_counts: Counter[Label] = field(default_factory=Counter)
    file_counts: Counter[Label] = field(default_factory=Counter)
    example_paths: dict[Label, list[str]] = field(default_factory=dict)
    #: Keys of `class_ids` that are another encoding of a counted label.
    aliases: dict[Label, Label] = field(default_factory=dict)

    def add_pixels(self, label: Label, count: int, path: str) -> None:
        """Record `count` pixels of `label` in the mask `path`."""
        self.pixel_counts[label] += count
        paths = self.example_paths.setdefault(label, [])
        if path not in paths:
            self.file_counts[label] += 1
            if len(paths) < _MAX_EXAMPLE_PATHS:
                paths.append(path)

    def describe_occurrences(self, label: Label) -> str:
        """Return a clause with the pixel count and the first files of `label`."""
        files = ', '.join(self.example_paths[label])
        if omitted_count := self.file_counts[label] - len(self.example_paths[label]):
            files += f' and {omitted_count} more'
        return f'{label} is on {self.pixel_counts[label]:,} pixels, in {files}'


class LabelStatistics:
    """The labels of every mask, as values or as colors."""

    def __init__(self) -> None:
        self.masks: dict[str, MaskStatistics] = {}
        self.has_mask_with_1_and_255 = False
        #: The color that palette files give each value.
        self.palette: dict[int, int] = {}
        #: A file whose palette gives some value another color.
        self.conflicting_palette_path: str | None = None
        self._visible_colors: set[int] = set()

    def add_mask(self, path: str, mask: MaskStatistics) -> None:
        """Record the labels of the mask `path`."""
        self.masks[path] = mask
        labels = mask.labels
        values, colors = labels.values.tolist(), labels.get_colors()
        self.has_mask_with_1_and_255 |= {1, 255} <= set(values)
        if labels.encoding == 'palette':
            for value, color in zip(values, colors.tolist(), strict=True):
                if self.palette.setdefault(value, color) != color:
                    self.conflicting_palette_path = path
        self._visible_colors.update(_count_colors(mask, transparent=False))
        if len(self._visible_colors) > _MAX_COLORS:
            raise InputError(
                f'The masks must contain at most {_MAX_COLORS} labels, and exceed that '
                f'at {path}. They may be photographs, or resized with smoothing. Check '
                '--masks.'
            )

    def count_labels(
        self, palette: str | None, *, has_values: bool = False
    ) -> LabelCounts:
        """Count the labels in the form that identifies a class in every file.

        Args:
            palette: Whether palette files mean their 'indices' or their 'colours'.
            has_values: If True, the user lists the classes, which resolves ambiguity.
        """
        encodings = {mask.labels.encoding for mask in self.masks.values()}
        by_color = (
            'color' in encodings
            or palette == 'colours'
            or (palette is None and self._has_color_with_several_indices())
        )
        if by_color and not has_values:
            self._require_one_encoding()
        if transparent_label := self._choose_transparent_label(
            by_color=by_color, has_values=has_values
        ):
            return self._count_by_color(transparent_label)
        if by_color:
            return self._count_by_color(None)
        if self.conflicting_palette_path and palette is None:
            raise InputError(
                f'{self.conflicting_palette_path} has a different palette, so '
                'its indices and its colors disagree. Specify which are the labels: '
                '--palette indices or --palette colours.'
            )
        return self._count_by_value()

    def _has_color_with_several_indices(self) -> bool:
        """Detect reordered palettes, and one color stored under several values."""
        values_by_color = defaultdict(set)
        for mask in self.masks.values() if self.palette else ():
            values, colors = (
                mask.labels.values.tolist(),
                mask.labels.get_colors().tolist(),
            )
            for value, color in zip(values, colors, strict=True):
                # Writers pad a palette with black, and reuse a color for void.
                is_padding = color == 0 and not self.conflicting_palette_path
                is_void = value == 255 and color != 0xFFFFFF
                if not (is_padding or is_void):
                    values_by_color[color].add(value)
        # A palette of one color displays nothing: its indices are the labels.
        return len(self._visible_colors) > 1 and any(
            len(values) > 1 for values in values_by_color.values()
        )

    def _require_one_encoding(self) -> None:
        """Reject class-id masks among masks whose labels are colors."""
        colors = {
            path: _count_colors(mask, transparent=False).keys() - {0}
            for path, mask in self.masks.items()
        }
        color_paths = [
            path
            for path in self.masks
            if any(color % GRAY_TO_COLOR for color in colors[path])
        ]
        known_colors = set().union(*(colors[path] for path in color_paths))
        for path, mask in self.masks.items() if color_paths else ():
            ids = [
                color // GRAY_TO_COLOR
                for color in sorted(colors[path] - known_colors)
                if color < MIN_FOREGROUND_LEVEL * GRAY_TO_COLOR
                or (mask.labels.encoding != 'palette' and not mask.labels.is_rgb)
            ]
            if ids:
                raise InputError(
                    f'The masks mix two encodings: {path} contains the class ids '
                    f'{format_truncated_list(ids, 5)}, and {color_paths[0]} contains '
                    'colors. Convert them to one encoding, or group their colors with '
                    '--values.'
                )

    def _choose_transparent_label(
        self, *, by_color: bool, has_values: bool
    ) -> str | None:
        """Return the label of transparent pixels, or None if alpha is redundant."""
        hidden: Counter[int] = Counter()
        visible: Counter[int] = Counter()
        for path, mask in self.masks.items():
            labels = mask.labels
            if labels.has_alpha_labels and len(self._visible_colors) == 1:
                raise InputError(
                    f'{path} has one color and several alpha levels. Save its labels '
                    'as gray values or as colors.'
                )
            if labels.is_transparent is not None and (
                by_color or labels.encoding != 'palette'
            ):
                hidden += _count_colors(mask, transparent=True)
                visible += _count_colors(mask, transparent=False)
                example_path = path
        if not visible:
            return None
        if len(hidden) > 1:
            is_foreground_hidden = visible.keys() == {0} and 0 not in hidden
            if is_foreground_hidden or hidden.keys() <= visible.keys():
                return None
            # Erased pixels keep their old colors, which are not labels.
            return TRANSPARENT if 0 in visible else _BLACK
        [(color, count)] = hidden.items()
        if color not in visible:
            # Files without alpha have a black background.
            is_black_elsewhere = color and 0 in self._visible_colors - visible.keys()
            return _BLACK if is_black_elsewhere else None
        if len(visible) == 1 or count > visible[color]:
            return TRANSPARENT if color == 0 or 0 in visible else _BLACK
        if has_values:
            return TRANSPARENT
        name = format_color(color)[1:]
        raise InputError(
            f'Masks such as {example_path} have #{name} both opaque and transparent, '
            'which may be one class or two. List the colors with --values, including '
            f'{name}+{TRANSPARENT} for one class or {name} {TRANSPARENT} for two.'
        )

    def _count_by_color(self, transparent_label: str | None) -> LabelCounts:
        label_counts = LabelCounts()
        for path, mask in self.masks.items():
            for color, count in _count_colors(mask, transparent=False).items():
                label_counts.add_pixels(format_color(color), count, path)
            for color, count in _count_colors(mask, transparent=True).items():
                label_counts.add_pixels(
                    transparent_label or format_color(color), count, path
                )
        if transparent_label == _BLACK:
            label_counts.aliases[TRANSPARENT] = _BLACK
        return label_counts

    def _count_by_value(self) -> LabelCounts:
        label_counts, set_bit_counts = LabelCounts(), {}
        for path, mask in self.masks.items():
            values, counts = mask.labels.values.tolist(), mask.counts.tolist()
            for value, count in zip(values, counts, strict=True):
                if mask.labels.encoding == 'binary' and value:
                    set_bit_counts[path] = count
                else:
                    label_counts.add_pixels(value, count, path)
        # The set bits of a 1-bit file are the foreground label of the other files.
        foreground = label_counts.pixel_counts.keys() - {0}
        set_bit_label = 255 if 255 in foreground and 1 not in foreground else 1
        if set_bit_counts and len(foreground) == 1 and not foreground & {1, 255}:
            set_bit_label = label_counts.aliases[1] = int(foreground.pop())
        for path, count in set_bit_counts.items():
            label_counts.add_pixels(set_bit_label, count, path)
        return label_counts


def _count_colors(mask: MaskStatistics, *, transparent: bool) -> Counter[int]:
    """Count the pixels of each color, among the transparent or the other pixels."""
    counts: Counter[int] = Counter()
    flags = mask.labels.is_transparent
    for index, color in enumerate(mask.labels.get_colors().tolist()):
        if (flags is not None and bool(flags[index])) == transparent:
            counts[color] += int(mask.counts[index])
    return counts
