"""Group the samples that must stay in one split."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..datasets.validation.similarity import (
    compute_distances,
    estimate_median_distance,
    extract_features,
    find_duplicates,
    find_neighbors,
    find_reoriented_duplicates,
    sample_distances,
)

# Each ratio is relative to the median distance between two images of the dataset, so
# images that all look alike, such as road surfaces, are not grouped for that alone.
_SIMILAR_RATIO = 0.25
_ADJACENT_FRAME_RATIO = 0.4
_SEQUENCE_RATIO = 0.7
#: A shot boundary exceeds the median distance in its window by this factor.
_SHOT_BOUNDARY_FACTOR = 2.0
_WINDOW_SIZE = 7
_MIN_SERIES_LENGTH = 8
_SIGNIFICANT_Z_SCORE = 2.5
_MAX_STEP_QUANTILE = 0.35
_MAX_GROUP_FRACTION = 0.8
#: A dataset in which this fraction of consecutive samples are frames is footage.
_FOOTAGE_FRACTION = 0.6
#: In gray levels, the unit of the duplicate thresholds.
_NORMALIZED_CONTRAST = 8
_LAST_NUMBER = re.compile(r'\d+(?=[^\d/]*$)')


class SampleSummary(NamedTuple):
    """The properties of a sample that determine its split."""

    #: The image file, which the pages of a stack have in common.
    file: str
    digest: str
    thumbnail: np.ndarray
    #: The pixel count of each class.
    pixel_counts: np.ndarray


class Grouping(NamedTuple):
    """Each array has one row per sample. Equal labels mean the same group."""

    #: Labels of copies of one image.
    duplicates: np.ndarray
    #: Labels of duplicates, similar images, frame sequences and stacks.
    groups: np.ndarray
    features: np.ndarray
    #: The distance below which two images count as near duplicates.
    similar_distance: float


def get_frame_order(name: str) -> tuple[list[str | int], int, str]:
    """Return a sort key that orders names by series, then by frame number."""
    segments = re.split(r'(\d+)', _get_series(name))
    match = _LAST_NUMBER.search(name)
    series = [
        int(segment) if index % 2 else segment for index, segment in enumerate(segments)
    ]
    return series, int(match[0]) if match else 0, name


def _get_series(name: str) -> str:
    return _LAST_NUMBER.sub('*', name)


def group_samples(names: Sequence[str], samples: Sequence[SampleSummary]) -> Grouping:
    """Group `samples`, whose `names` are sorted by `get_frame_order`."""
    count = len(samples)
    features = extract_features([sample.thumbnail for sample in samples])
    median_distance = estimate_median_distance(features)
    duplicate_pairs = [
        link_equal_keys([sample.digest for sample in samples]),
        find_duplicates(features, features, median_distance),
    ]
    similar_distance = _SIMILAR_RATIO * median_distance
    pairs = [
        *duplicate_pairs,
        _link_similar_images(features, median_distance),
        _link_frames(names, features),
        link_equal_keys([sample.file for sample in samples]),
    ]
    return Grouping(
        label_components(count, duplicate_pairs),
        label_components(count, pairs),
        features,
        similar_distance,
    )


def link_equal_keys(keys: Sequence[Hashable]) -> np.ndarray:
    """Return index pairs that connect the items with equal `keys`."""
    first_indices: dict[Hashable, int] = {}
    return np.array([(first_indices.setdefault(k, i), i) for i, k in enumerate(keys)])


def label_components(count: int, pairs: Sequence[np.ndarray]) -> np.ndarray:
    """Label the connected components of `count` nodes with the edges `pairs`."""
    edges = np.concatenate(pairs)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def _link_similar_images(features: np.ndarray, median_distance: float) -> np.ndarray:
    count, limit = len(features), _SIMILAR_RATIO * median_distance
    pairs = find_neighbors(features, features, limit)
    distances = compute_distances(features, pairs)
    reoriented = find_reoriented_duplicates(features, median_distance)
    augmented = np.concatenate([reoriented, _link_exposure_variants(features)])
    # In a dense dataset, chains of similar images connect unrelated ones.
    for copies, factor in itertools.product((augmented, reoriented), (1, 0.5, 0.25)):
        links = np.concatenate([pairs[distances < factor * limit], copies])
        largest = np.bincount(label_components(count, [links])).max()
        if largest <= _MAX_GROUP_FRACTION * count:
            return links
    return pairs[:0]


def _normalize_exposure(features: np.ndarray) -> np.ndarray:
    centered = features - features.mean(1, keepdims=True)
    return np.asarray(centered / np.maximum(centered.std(1, keepdims=True), 1))


def _link_exposure_variants(features: np.ndarray) -> np.ndarray:
    """Return the pairs of copies with another brightness or contrast, as augmented."""
    normalized = _NORMALIZED_CONTRAST * _normalize_exposure(features)
    # Normalizing amplifies compression noise, so the relative threshold is doubled.
    median_distance = 2 * estimate_median_distance(normalized)
    return np.concatenate(
        [
            find_duplicates(normalized, normalized, median_distance),
            find_reoriented_duplicates(normalized, median_distance),
        ]
    )


def _link_frames(names: Sequence[str], features: np.ndarray) -> np.ndarray:
    """Return the pairs of consecutive samples that are frames of one sequence."""
    # Photos from one session have the same exposure without being frames.
    normalized = _normalize_exposure(features)
    pairs = np.column_stack([np.arange(len(names) - 1), np.arange(1, len(names))])
    steps = compute_distances(normalized, pairs)
    median_distance = estimate_median_distance(normalized)
    local_steps = median_filter(steps, _WINDOW_SIZE, mode='mirror')
    limit = _SEQUENCE_RATIO * median_distance
    is_adjacent = steps < _ADJACENT_FRAME_RATIO * median_distance
    is_continuous = steps < np.maximum(limit, _SHOT_BOUNDARY_FACTOR * local_steps)
    is_linked = is_adjacent | (is_continuous & (local_steps < limit))

    series = np.array([_get_series(name) for name in names])
    is_same_series = series[1:] == series[:-1]
    runs = np.split(np.arange(len(names)), np.flatnonzero(~is_same_series) + 1)
    runs = [run for run in runs if len(run) > 1]
    # A series that is most of the dataset may number several videos in a row.
    videos = [run for run in runs if len(run) <= _MAX_GROUP_FRACTION * len(names)]
    for run in videos:
        is_linked[run[:-1]] |= _is_sequence(normalized[run], steps[run[:-1]])
    if is_linked[is_same_series].sum() > max(
        _FOOTAGE_FRACTION * is_same_series.sum(), _MIN_SERIES_LENGTH
    ):
        # In footage, fast camera motion changes a frame as much as a shot boundary.
        is_linked |= is_continuous
        for run in videos:
            is_linked[run[:-1]] = True
    # A new name starts another video, unless the frames continue.
    boundaries = [run[0] - 1 for run in runs if run[0]]
    is_linked[boundaries] = is_adjacent[boundaries]
    return np.asarray(pairs[is_linked])


def _is_sequence(features: np.ndarray, steps: np.ndarray) -> bool:
    """Return whether consecutive rows of `features` are closer than random ones."""
    if len(features) < _MIN_SERIES_LENGTH:
        return False
    distances = np.sort(sample_distances(features))
    # In a random order, each quantile is uniform in [0, 1].
    mean_quantile = np.searchsorted(distances, steps).mean() / len(distances)
    margin = _SIGNIFICANT_Z_SCORE / np.sqrt(12 * len(steps))
    return bool(mean_quantile < min(0.5 - margin, _MAX_STEP_QUANTILE))


def order_frames(features: np.ndarray) -> np.ndarray:
    """Return the temporal order of one group: that of the names, if they give it."""
    indices = np.arange(len(features))
    steps = compute_distances(features, np.column_stack([indices[:-1], indices[1:]]))
    if len(features) < _MIN_SERIES_LENGTH or _is_sequence(features, steps):
        return indices
    centered = features - features.mean(0)
    first_component = np.linalg.eigh(centered.T @ centered)[1][:, -1]
    return np.argsort(centered @ first_component, kind='stable')
