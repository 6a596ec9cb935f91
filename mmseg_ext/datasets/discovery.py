"""Discover the samples of a split, without a dataset object."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from ..errors import Issue, IssueCode
from .annotations import MASK_FILES, create_annotation_reader
from .annotations.pairing import create_no_files_error
from .samples import DatasetLayout, SampleIndex
from .split_lists import read_split_list


def discover_samples(
    layout: DatasetLayout,
    *,
    annotation_format: str = MASK_FILES,
    list_files: Iterable[Path] = (),
    require_annotations: bool = True,
    keep_repeats: bool = False,
) -> SampleIndex:
    """Return the usable samples in `layout`, and an issue for each unusable one.

    Args:
        annotation_format: A key of `ANNOTATION_READERS`.
        list_files: Split lists that select and order the samples.
        require_annotations: If False, accept a split with no annotations at all.
        keep_repeats: If True, a name is a sample each time that it is listed.

    Raises:
        InputError: If a directory has no matching file, or a list is unreadable.
    """
    index = create_annotation_reader(annotation_format).list_samples(layout)
    directory = layout.annotation_directory
    annotated_names = index.pairs.keys()
    is_annotated = bool(annotated_names or index.unpaired_annotations)
    if require_annotations and directory is not None:
        if not (is_annotated or index.issues):
            raise create_no_files_error(
                directory, layout.annotation_pattern, 'seg_map_path', layout.data_root
            )
        is_annotated = True

    issues = list(index.issues)
    names: list[str] = []
    list_files = list(list_files)
    for list_file in list_files:
        listed_names, list_issues = read_split_list(list_file, index.samples)
        names += listed_names
        issues += list_issues
    if not list_files:
        names = index.names
    if is_annotated:
        issues += [
            _describe_missing_annotation(index.samples[name].image_path, directory)
            for name in dict.fromkeys(names)
            if name not in annotated_names
        ]
        names = [name for name in names if name in annotated_names]
    index = index.select_samples(names, keep_repeats=keep_repeats)
    return dataclasses.replace(index, issues=tuple(issues))


def _describe_missing_annotation(image_path: str, directory: Path | None) -> Issue:
    message = f'{image_path} has no mask in {directory}. Add it, or remove the image.'
    return Issue(image_path, IssueCode.MISSING_MASK, message)
