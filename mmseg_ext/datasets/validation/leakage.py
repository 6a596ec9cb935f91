"""Detect training images in an evaluation split."""

from collections.abc import Iterable, Sequence

from ...errors import Issue, IssueCode, format_truncated_list
from ..base import CheckedSegDataset
from .report import SampleRecord
from .similarity import estimate_median_distance, extract_features, find_duplicates

#: The top-level config key that permits scoring training images.
ALLOW_OVERLAP_KEY = 'allow_train_overlap'
#: A published benchmark is defined by its splits, including their few duplicates.
_BENCHMARK_DUPLICATE_FRACTION = 0.005


def find_overlap(
    train: Sequence[SampleRecord], evaluated: Sequence[SampleRecord]
) -> list[str]:
    """Describe each image of `evaluated` that is in `train`, even if re-encoded."""
    train_paths = {record.image_path for record in train}
    by_digest = {r.image_digest: r.image_path for r in train if not r.is_blank}
    sources = {
        r.image_path: by_digest.get(r.image_digest, r.image_path)
        for r in evaluated
        if r.image_path in train_paths or r.image_digest in by_digest
    }
    thumbnails = [r.thumbnail for r in (*train, *evaluated) if r.thumbnail is not None]
    if train and evaluated and len(thumbnails) == len(train) + len(evaluated):
        features = extract_features(thumbnails)
        references, queries = features[: len(train)], features[len(train) :]
        median_distance = estimate_median_distance(features)
        for query, reference in find_duplicates(references, queries, median_distance):
            sources.setdefault(evaluated[query].image_path, train[reference].image_path)
    return [
        path if path == source else f'{path} (a duplicate of {source})'
        for path, source in sources.items()
    ]


def check_overlap(
    overlap: Sequence[str], datasets: Iterable[object], split: str, source: str
) -> list[Issue]:
    """Return the issue for the images `overlap` of `split`, unless it is tolerated.

    Args:
        datasets: The leaf datasets of `split`.
        source: Where the images also occur, such as 'the train split'.
    """
    tolerated_count = sum(
        _BENCHMARK_DUPLICATE_FRACTION * len(dataset)
        for dataset in datasets
        if isinstance(dataset, CheckedSegDataset) and dataset.METAINFO.get('classes')
    )
    if len(overlap) <= tolerated_count:
        return []
    message = (
        f'The {split} split overlaps {source} in {len(overlap)} of its images, which '
        f'would inflate the score: {format_truncated_list(overlap)}. Remove them from '
        f'{split}, or set {ALLOW_OVERLAP_KEY}=True in the config to score training '
        'images.'
    )
    return [Issue('', IssueCode.SPLIT_OVERLAP, message)]
