"""Compare an evaluation split with the training split."""

from collections.abc import Iterable, Sequence

from ...errors import Issue, IssueCode, format_truncated_list
from ..base import CheckedSegDataset
from .report import ValidationReport


def check_inferred_classes(datasets: Iterable[CheckedSegDataset]) -> list[Issue]:
    """Report `datasets` whose annotations give different class lists."""
    datasets = list(datasets)
    class_lists = list(dict.fromkeys(tuple(d.metainfo['classes']) for d in datasets))
    if len(class_lists) < 2 or not any(d.has_inferred_classes for d in datasets):
        return []
    first, second = (format_truncated_list(names, 10) for names in class_lists[:2])
    message = (
        f'The splits must have the same classes, but their annotations give [{first}] '
        f'and [{second}]. Set metainfo=dict(classes=[...]) on each dataset.'
    )
    return [Issue('', IssueCode.CLASS_MISMATCH, message)]


def collect_split_warnings(
    train: ValidationReport,
    evaluated: ValidationReport,
    split: str,
    classes: Sequence[str],
) -> list[Issue]:
    """Return warnings about the report `evaluated`, of the split named `split`."""
    warnings = []
    untrained_classes = [
        name
        for index, name in enumerate(classes)
        if evaluated.pixel_counts[index] and not train.pixel_counts[index]
    ]
    if untrained_classes and not train.issues:
        names = format_truncated_list(untrained_classes, 10)
        message = f'{names}: in {split}, but in no training mask.'
        warnings.append(Issue('', IssueCode.UNTRAINED_CLASS, message))
    unpaired = sorted({*train.unpaired_annotations, *evaluated.unpaired_annotations})
    if unpaired:
        paths = format_truncated_list(unpaired)
        message = f'These masks have no image, and are skipped: {paths}'
        warnings.append(Issue(unpaired[0], IssueCode.UNPAIRED_MASK, message))
    unlisted = sorted({*train.unlisted_images} & {*evaluated.unlisted_images})
    if unlisted and split == 'val':
        paths = format_truncated_list(unlisted)
        message = f'These images are in neither train nor val: {paths}'
        warnings.append(Issue(unlisted[0], IssueCode.UNLISTED_IMAGE, message))
    reoriented = sorted({*train.reoriented_images, *evaluated.reoriented_images})
    if reoriented:
        message = (
            'The EXIF orientation tag flips or rotates these images without changing '
            'their size, so a mask drawn on the stored pixels would be misaligned: '
            f'{format_truncated_list(reoriented)}. Check that their masks match them '
            'as displayed, for example in the samples.png of mmseg-ext check.'
        )
        code = IssueCode.UNVERIFIED_ORIENTATION
        warnings.append(Issue(reoriented[0], code, message))
    return warnings
