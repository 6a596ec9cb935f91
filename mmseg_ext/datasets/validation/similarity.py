"""Find duplicate and similar images from their thumbnails, in O(n log n) time."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

_FEATURE_SIZE = 16
_INDEX_DIMENSIONS = 12
_NEIGHBOR_COUNT = 6
_SAMPLED_PAIR_COUNT = 4096
_CHUNK_SIZE = 16384
# Upper bounds on the RMS difference between duplicates: in gray levels, relative to
# the dataset's median distance, and relative to the image's own contrast. JPEG quality
# 50 or halving changes a photograph by about 0.3 levels, and the next video frame by 2.
_DUPLICATE_DISTANCE = 1.0
_DUPLICATE_DISTANCE_RATIO = 0.055
_DUPLICATE_CONTRAST_RATIO = 0.15
#: A larger difference in one cell is an object that only one of the images contains.
_DUPLICATE_CELL_DIFFERENCE = 6.0


def extract_features(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """Convert n uint8 32x32 thumbnails to float32 features of shape (n, 256)."""
    blocks = np.stack(thumbnails).reshape(-1, _FEATURE_SIZE, 2, _FEATURE_SIZE, 2)
    return blocks.mean((2, 4), dtype=np.float32).reshape(len(thumbnails), -1)


def compute_distances(features: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the RMS difference for each row of `pairs`, an (m, 2) index array."""
    chunks = np.array_split(pairs, len(pairs) // _CHUNK_SIZE + 1)
    differences = (features[chunk[:, 0]] - features[chunk[:, 1]] for chunk in chunks)
    return np.concatenate([np.sqrt(np.square(d).mean(1)) for d in differences])


def sample_distances(features: np.ndarray) -> np.ndarray:
    """Return the distances of random pairs of distinct rows of `features`."""
    count = len(features)
    size = min(_SAMPLED_PAIR_COUNT, count**2)
    generator = np.random.default_rng(0)
    first = generator.integers(count, size=size)
    second = (first + generator.integers(1, max(count, 2), size=size)) % count
    return compute_distances(features, np.column_stack([first, second]))


def estimate_median_distance(features: np.ndarray) -> float:
    """Estimate the distance between two unrelated images of the dataset."""
    distances = sample_distances(features)
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


def find_neighbors(
    references: np.ndarray, queries: np.ndarray, max_distance: float
) -> np.ndarray:
    """Return (query index, reference index) rows for the nearest few references.

    The search runs on principal components, which underestimate distances, so the
    result can include pairs beyond `max_distance`.
    """
    subset = references[:: len(references) // 2048 + 1].astype(np.float64)
    subset -= subset.mean(0)
    basis = np.linalg.eigh(subset.T @ subset)[1][:, -_INDEX_DIMENSIONS:]
    basis = basis.astype(np.float32) / _FEATURE_SIZE
    # A k-d tree degenerates to a linear scan on identical points.
    points, indices = np.unique(references @ basis, axis=0, return_index=True)
    _, neighbors = KDTree(points).query(
        queries @ basis,
        _NEIGHBOR_COUNT,
        eps=1,
        distance_upper_bound=2 * max_distance + 1e-3,
    )
    rows, columns = np.nonzero(neighbors < len(points))
    return np.column_stack([rows, indices[neighbors[rows, columns]]])


def find_duplicates(
    references: np.ndarray, queries: np.ndarray, median_distance: float
) -> np.ndarray:
    """Return (query index, reference index) rows for re-encoded or resized copies."""
    limit = min(_DUPLICATE_DISTANCE, _DUPLICATE_DISTANCE_RATIO * median_distance)
    pairs = find_neighbors(references, queries, limit)
    matches = []
    for chunk in np.array_split(pairs, len(pairs) // _CHUNK_SIZE + 1):
        query = queries[chunk[:, 0]]
        difference = np.abs(query - references[chunk[:, 1]])
        distance = np.sqrt(np.square(difference).mean(1))
        is_close = distance < np.minimum(
            limit, _DUPLICATE_CONTRAST_RATIO * query.std(1)
        )
        matches.append(
            chunk[is_close & (difference.max(1) <= _DUPLICATE_CELL_DIFFERENCE)]
        )
    return np.concatenate(matches)


def find_reoriented_duplicates(
    features: np.ndarray, median_distance: float
) -> np.ndarray:
    """Return the index pairs of copies that are mirrored or rotated by right angles."""
    grids = features.reshape(-1, _FEATURE_SIZE, _FEATURE_SIZE)
    variants = [
        np.rot90(grid, rotation_count, (1, 2))
        for grid in (grids, grids[..., ::-1])
        # The relation is symmetric, so 90 degrees also finds 270.
        for rotation_count in (range(1, 3) if grid is grids else range(4))
    ]
    return np.concatenate(
        [
            find_duplicates(features, variant.reshape(features.shape), median_distance)
            for variant in variants
        ]
    )
