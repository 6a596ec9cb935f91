"""Decide which labels in the masks are classes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..errors import InputError, format_truncated_list
from ..io.mask_decoding import GRAY_TO_COLOR
from ..io.masks import OTHERS, TRANSPARENT, format_threshold_keys
from ..structures.metadata import ClassMetadata, generate_distinct_colors
from .ignored_labels import THRESHOLD_REMEDY, find_ignored_labels
from .label_statistics import Label, LabelCounts, LabelStatistics
from .mask_threshold import choose_threshold, find_artifact_example
from .options import InitOptions

_IGNORE_INDEX = 255
_BINARY_CLASS_NAMES = ('background', 'foreground')


@dataclass(frozen=True)
class LabelChoice:
    """The classes of a dataset, and the class id of each label in its masks."""

    metadata: ClassMetadata
    class_ids: dict[Label, int]
    warnings: list[str]


def choose_labels(statistics: LabelStatistics, options: InitOptions) -> LabelChoice:
    """Map labels to classes, or raise `InputError` if `options` leaves it ambiguous."""
    if threshold := _parse_threshold(options.values):
        return _choose_binary_labels(threshold, replace(options, values=None))
    is_lossy = any(mask.labels.is_lossy for mask in statistics.masks.values())
    if (is_lossy or not (options.values or options.ignore)) and (
        threshold := choose_threshold(statistics.masks)
    ):
        return _choose_binary_labels(threshold, options)

    counts = statistics.count_labels(options.palette, has_values=bool(options.values))
    ignored = [_parse_label(text, counts, '--ignore') for text in options.ignore]
    warnings: list[str] = []
    if options.values:
        groups = [
            [_parse_label(text, counts, '--values') for text in group.split('+')]
            for group in options.values
        ]
        listed = [*ignored, *(label for group in groups for label in group)]
        _require_each_label_once(listed, counts)
    else:
        if OTHERS in ignored:
            raise InputError('--ignore others requires --values to list the classes.')
        labels = sorted(
            counts.pixel_counts.keys() - ignored,
            key=lambda label: (label != TRANSPARENT, label),
        )
        if len(options.classes or ()) != len(labels):
            detected, warnings = find_ignored_labels(labels, counts, statistics)
            ignored += detected
            if not options.ignore:
                _reject_artifacts(statistics)
        groups = [[label] for label in labels if label not in ignored]

    metadata = _create_metadata([g[0] for g in groups], options.classes, statistics)
    class_ids = {label: index for index, group in enumerate(groups) for label in group}
    class_ids |= dict.fromkeys(ignored, _IGNORE_INDEX)
    for alias, label in counts.aliases.items():
        class_ids.setdefault(alias, class_ids.get(label, _IGNORE_INDEX))
    return LabelChoice(metadata, class_ids, warnings)


def _parse_label(text: str, counts: LabelCounts, option: str) -> Label:
    is_color = isinstance(next(iter(counts.pixel_counts)), str)
    if (text == OTHERS and option == '--ignore') or text in counts.pixel_counts:
        return text
    if is_color and re.fullmatch('#?[0-9a-fA-F]{6}', text):
        return f'#{text.lstrip("#").lower()}'
    if not is_color and re.fullmatch('-?[0-9]+', text):
        return int(text)
    raise InputError(
        f"{option} requires {'hex colors' if is_color else 'integers'}, got '{text}'. "
        f'The masks contain {format_truncated_list(sorted(counts.pixel_counts), 20)}.'
    )


def _parse_threshold(values: Sequence[str] | None) -> int | None:
    """Return N if `values` is ('<N', '>=N')."""
    match = re.fullmatch(r'<(\d+) >=\1', ' '.join(values or ()))
    return int(match[1]) if match else None


def _choose_binary_labels(threshold: int, options: InitOptions) -> LabelChoice:
    """Map the levels below and above `threshold` to classes, in `--values` order."""
    keys = format_threshold_keys(threshold)
    names = options.classes or _BINARY_CLASS_NAMES
    order = [
        int(text) >= threshold if text.isdecimal() else -1
        for text in options.values or ('0', '255')
    ]
    if (
        sorted(order) != [0, 1]
        or {*options.ignore} - {OTHERS}
        or not len(names) == len({*names}) == 2
    ):
        raise InputError(
            f'The masks have compression artifacts, and two classes: {keys[0]} and '
            f'{keys[1]}. Pass two names as --classes, and omit --values and --ignore.'
        )
    return LabelChoice(
        ClassMetadata(tuple(names), tuple(generate_distinct_colors(2))),
        {keys[key_index]: class_id for class_id, key_index in enumerate(order)},
        [f'The masks have intermediate levels, and are thresholded at {threshold}.'],
    )


def _reject_artifacts(statistics: LabelStatistics) -> None:
    if path := find_artifact_example(statistics.masks):
        raise InputError(
            f'Most labels in {path} occur only as scattered pixels, as after smoothing '
            'or JPEG compression. Export the masks again, or list the classes with '
            f'--values and pass --ignore others. {THRESHOLD_REMEDY}'
        )


def _require_each_label_once(listed: list[Label], counts: LabelCounts) -> None:
    if repeated := [label for label, count in Counter(listed).items() if count > 1]:
        raise InputError(
            '--values and --ignore must list each label once, got '
            f'{format_truncated_list(repeated)} more than once.'
        )
    if OTHERS not in listed and (
        missing := sorted(counts.pixel_counts.keys() - listed)
    ):
        raise InputError(
            f'The label {counts.describe_occurrences(missing[0])}. Add '
            f'{format_truncated_list(missing, 10)} to --values or to --ignore, or pass '
            '--ignore others.'
        )


def _create_metadata(
    labels: list[Label], names: Sequence[str] | None, statistics: LabelStatistics
) -> ClassMetadata:
    """Return the names and colors of the classes, given one label of each."""
    if not 2 <= len(labels) <= _IGNORE_INDEX:
        raise InputError(
            f'The masks must contain 2 to {_IGNORE_INDEX} classes, got {len(labels)} '
            f'({format_truncated_list(labels, 10)}). Check --masks, --values and '
            '--ignore.'
        )
    if names and not len(labels) == len(names) == len(set(names)):
        raise InputError(
            f'--classes must have one distinct name for each of the {len(labels)} '
            f'classes in the masks ({format_truncated_list(labels, 30)}), got '
            f'{len(set(names))} distinct names. List the names in that order, or '
            'select the classes with --values or --ignore.'
        )
    return ClassMetadata(
        tuple(names or _create_default_names(labels)),
        _choose_colors(labels, statistics),
    )


def _create_default_names(labels: list[Label]) -> Sequence[str]:
    if len(labels) == 2 and labels[0] in (0, '#000000', TRANSPARENT):
        return _BINARY_CLASS_NAMES
    return [label if isinstance(label, str) else f'value {label}' for label in labels]


def _choose_colors(
    labels: list[Label], statistics: LabelStatistics
) -> tuple[tuple[int, ...], ...]:
    """Return the masks' RGB colors if distinct and not all gray, or generated ones."""
    labels = ['#000000' if label == TRANSPARENT else label for label in labels]
    colors = [
        int(label[1:], 16)
        if isinstance(label, str)
        else statistics.palette.get(label, 0)
        for label in labels
    ]
    is_gray = not any(color % GRAY_TO_COLOR for color in colors)
    if is_gray or len(set(colors)) < len(colors):
        return tuple(generate_distinct_colors(len(labels)))
    return tuple(tuple(color.to_bytes(3)) for color in colors)
