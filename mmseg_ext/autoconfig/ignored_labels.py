"""Detect the labels that are not classes: outliers, and 255 as the ignore index."""

from ..errors import InputError, format_truncated_list
from .label_statistics import Label, LabelCounts, LabelStatistics

#: A rare label has at most this many pixels per file, and this fraction of all pixels.
_MAX_RARE_PIXELS_PER_FILE, _MAX_RARE_FRACTION = 30, 1e-3
#: In masks of 0 and 255, a label below this fraction of all pixels is also an outlier.
_MAX_OUTLIER_FRACTION = 1e-4
_MAX_OUTLIER_COUNT = 20
_SMALL_CLASS_ID_LIMIT = 32
_MAX_SUGGESTED_LABELS = 30
THRESHOLD_REMEDY = "For two classes, threshold them with --values '<128' '>=128'."


def find_ignored_labels(
    labels: list[Label], counts: LabelCounts, statistics: LabelStatistics
) -> tuple[list[Label], list[str]]:
    """Return those of the sorted `labels` to ignore, and a warning for each.

    Raises:
        InputError: If a label is ambiguous, or the labels are not classes at all.
    """
    other_labels = [label for label in labels if label not in (0, 255)]
    other_pixel_count = sum(counts.pixel_counts[label] for label in other_labels)
    has_0_and_255 = {0, 255} <= set(labels)
    if (
        has_0_and_255
        and len(other_labels) > _MAX_OUTLIER_COUNT
        and max(map(int, other_labels)) > 200
        and other_pixel_count < min(counts.pixel_counts[0], counts.pixel_counts[255])
    ):
        raise InputError(
            f'Besides 0 and 255, the masks contain {len(other_labels)} values on few '
            'pixels, as after smoothing or JPEG compression. '
            f'{THRESHOLD_REMEDY}'
        )
    single_file_count = sum(counts.file_counts[label] == 1 for label in other_labels)
    if single_file_count > max(len(labels) / 2, _MAX_OUTLIER_COUNT):
        raise InputError(
            f'{single_file_count} of the {len(labels)} labels occur in only one file, '
            'so they appear to be instance ids instead of classes. Merge or list the '
            'classes with --values, and pass --ignore others for the remaining labels.'
        )
    if has_0_and_255 and all(_is_outlier(label, counts) for label in other_labels):
        return other_labels, [
            f'The outlier value {counts.describe_occurrences(label)}. It is ignored.'
            for label in other_labels
        ]
    if rare := [label for label in labels if label != 255 and _is_rare(label, counts)]:
        if has_0_and_255 and len(rare) > _MAX_OUTLIER_COUNT:
            raise InputError(
                f'Besides 0 and 255, the masks contain {len(rare)} rare values, as '
                f'after interpolation. {THRESHOLD_REMEDY} Otherwise list the classes '
                'with --values and --ignore others.'
            )
        raise InputError(
            f'The label {counts.describe_occurrences(rare[0])}. It may be an '
            f'annotation error or a class. Pass --ignore {_format_arguments(rare)}, or '
            'list the classes with --values and --ignore others.'
        )
    if 255 not in labels or len(labels) == 2:
        return [], []

    if labels == [0, 255, 65535]:
        raise InputError(
            'The masks contain 0, 255 and 65535, as when 8-bit and 16-bit binary masks '
            'are mixed. Pass --values 0 255+65535 if 255 and 65535 are one class, or '
            '--ignore with the one that is unlabeled.'
        )
    id_limit = max(2 * len(labels), _SMALL_CLASS_ID_LIMIT)
    has_small_ids = max(map(int, labels[:-1])) < id_limit
    is_mixed_binary = labels == [0, 1, 255] and not statistics.has_mask_with_1_and_255
    is_nearly_binary = other_pixel_count < counts.pixel_counts[255] / 10
    if has_small_ids and not (is_mixed_binary or is_nearly_binary):
        return [255], ['255 is ignored as unlabeled. To make it a class, use --values.']
    remedy = f'Pass --ignore 255, or --values {_format_arguments(labels)}'
    if is_mixed_binary:
        remedy += ', or --values 0 1+255 if 1 and 255 are one class'
    raise InputError(
        f'The masks contain {format_truncated_list(labels, 20)}, where 255 may be a '
        f'class or unlabeled. {remedy}.'
    )


def _is_rare(label: Label, counts: LabelCounts) -> bool:
    pixel_count = counts.pixel_counts[label]
    return (
        pixel_count / counts.pixel_counts.total() < _MAX_RARE_FRACTION
        and pixel_count <= _MAX_RARE_PIXELS_PER_FILE * counts.file_counts[label]
    )


def _is_outlier(label: Label, counts: LabelCounts) -> bool:
    pixel_counts = counts.pixel_counts
    limit = min(_MAX_OUTLIER_FRACTION * pixel_counts.total(), pixel_counts[255] / 100)
    return _is_rare(label, counts) or pixel_counts[label] < limit


def _format_arguments(labels: list[Label]) -> str:
    # A shell would parse the '#' of a color as the start of a comment.
    arguments = [str(label).lstrip('#') for label in labels]
    if len(arguments) > _MAX_SUGGESTED_LABELS:
        arguments[_MAX_SUGGESTED_LABELS:] = ['...']
    return ' '.join(arguments)
