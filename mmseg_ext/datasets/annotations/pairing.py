"""Pair images with annotation files by their sample names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...errors import InputError, Issue, IssueCode
from ...io.discovery import FilePattern, find_files
from ...io.images import list_pages
from ..samples import DatasetLayout, Sample, SampleIndex

#: Separates the name of a stack from the index of a page, in a sample name.
PAGE_SEPARATOR = '#'


def pair_files(
    layout: DatasetLayout,
    default_suffixes: Sequence[str],
    *,
    fallback_extension: str | None = None,
) -> SampleIndex:
    """Pair each image in `layout` with the annotation file of the same sample name.

    Args:
        default_suffixes: The annotation suffixes, unless `layout` specifies them.
        fallback_extension: An extension to try for images without an annotation.

    Raises:
        InputError: If there is no image.
    """
    directory, pattern = layout.annotation_directory, layout.annotation_pattern
    pattern = pattern._replace(suffixes=pattern.suffixes or tuple(default_suffixes))
    pattern = pattern.add_suffix_aliases()
    image_pattern = layout.image_pattern.add_suffix_aliases()
    is_colocated = (
        directory == layout.image_directory
        and pattern.subdirectory == image_pattern.subdirectory
    )
    images, issues = find_files(
        layout.image_directory, image_pattern, pattern if is_colocated else None
    )
    if not images:
        raise create_no_files_error(
            layout.image_directory, image_pattern, 'img_path', layout.data_root
        )
    annotations: dict[str, str] = {}
    if directory is not None:
        annotations, annotation_issues = find_files(
            directory, pattern, image_pattern if is_colocated else None
        )
        issues += annotation_issues
        if fallback_extension and not is_colocated and images.keys() - annotations:
            fallback = pattern.replace_extensions(fallback_extension)
            fallbacks, _ = find_files(directory, fallback.add_suffix_aliases())
            annotations = fallbacks | annotations
    samples, stack_issues = _expand_stacks(images, annotations)
    unpaired = tuple(path for name, path in annotations.items() if name not in images)
    return SampleIndex(samples, (*issues, *stack_issues), unpaired)


def create_no_files_error(
    directory: Path, pattern: FilePattern, prefix_key: str, data_root: str
) -> InputError:
    """Describe a `directory`, set by `data_prefix[prefix_key]`, without a match."""
    if not directory.is_dir():
        cause = 'is not a directory'
    elif pattern.suffixes:
        cause = f'contains no file that ends in {" or ".join(pattern.suffixes)}'
    else:
        cause = 'contains no annotation'
    return InputError(
        f'{directory.absolute()} {cause}. Check data_root (--data-root), which is '
        f"'{data_root}', and data_prefix.{prefix_key}."
    )


def _expand_stacks(
    images: Mapping[str, str], annotations: Mapping[str, str]
) -> tuple[dict[str, Sample], list[Issue]]:
    """Create one sample per page. The pages of a stack are named NAME#INDEX."""
    samples, issues = {}, []
    for name, image_path in images.items():
        image_pages = list_pages(image_path)
        mask_pages = list_pages(annotations[name]) if name in annotations else []
        if mask_pages and len(mask_pages) != len(image_pages):
            message = (
                f'{image_path} has {len(image_pages)} pages, but its mask '
                f'{annotations[name]} has {len(mask_pages)}. Provide one mask page per '
                'image page.'
            )
            issues.append(Issue(image_path, IssueCode.PAGE_COUNT_MISMATCH, message))
            continue
        for index, page in enumerate(image_pages):
            key = f'{name}{PAGE_SEPARATOR}{index}' if len(image_pages) > 1 else name
            samples[key] = Sample(page, mask_pages[index] if mask_pages else None)
    return samples, issues
