"""Class-uniform sampling (Zhu et al., 2019), as in HANet's training."""

import itertools
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from mmengine.dataset import BaseDataset, InfiniteSampler
from mmengine.logging import print_log
from mmseg.registry import DATA_SAMPLERS

from ...errors import InputError
from ..transforms.geometry import CenteredIndex, RandomScaleCrop
from ..validation.class_statistics import map_masks


def compute_class_centers(
    labels: np.ndarray, tile_size: tuple[int, int], class_count: int
) -> list[tuple[int, float, float]]:
    """Return (class id, y, x) for each class in each complete tile of `labels`.

    The coordinates of a centroid are fractions of the (H, W) of `labels`.
    """
    (height, width), (tile_height, tile_width) = labels.shape, tile_size
    tops = range(0, height - tile_height + 1, tile_height)
    lefts = range(0, width - tile_width + 1, tile_width)
    centers = []
    for top, left in itertools.product(tops, lefts):
        tile = labels[top : top + tile_height, left : left + tile_width]
        present_ids = np.flatnonzero(np.bincount(tile.ravel())[:class_count])
        for class_id in present_ids.tolist():
            moments = cv2.moments((tile == class_id).view(np.uint8), binaryImage=True)
            y = top + moments['m01'] / moments['m00'] + 0.5
            x = left + moments['m10'] / moments['m00'] + 0.5
            centers.append((class_id, y / height, x / width))
    return centers


@DATA_SAMPLERS.register_module()
class ClassUniformSampler(InfiniteSampler):
    """Samples an equal number of crops around each class in every epoch.

    Args:
        share: The fraction of an epoch that is crops around class centroids. The
            remainder is sampled uniformly from the images.
        tile: The height and width of the tiles in which centroids are computed.
    """

    def __init__(
        self,
        dataset: BaseDataset,
        share: float = 0.5,
        tile: tuple[int, int] = (1024, 1024),
        shuffle: bool = True,
        seed: int | None = None,
    ) -> None:
        steps = getattr(getattr(dataset, 'pipeline', None), 'transforms', ())
        if not any(isinstance(step, RandomScaleCrop) for step in steps):
            raise InputError(
                'ClassUniformSampler requires an unwrapped dataset with '
                "'RandomScaleCrop' in its pipeline. Add that transform, or use "
                "'InfiniteSampler'."
            )
        if not 0 <= share <= 1:
            raise InputError(
                f'ClassUniformSampler.share must be in [0, 1], got {share}.'
            )
        super().__init__(dataset, shuffle, seed)
        class_count = len(dataset.metainfo['classes'])
        self._crops_per_class = int(share * self.size / class_count)
        self._centers: list[list[CenteredIndex]] = [[] for _ in range(class_count)]
        print_log(f'Finding the class centers in {self.size} training masks', 'current')
        centers_by_sample = map_masks(
            dataset,
            f'{class_count} centers in {tuple(tile)}',
            lambda labels: compute_class_centers(labels, tile, class_count),
        )
        for index, centers in enumerate(centers_by_sample):
            for class_id, y, x in centers.tolist():
                self._centers[int(class_id)].append(CenteredIndex(index, (y, x)))
        if not any(self._centers):
            raise InputError(
                f'No training mask contains a complete labeled tile of {tuple(tile)}. '
                'Set train_dataloader.sampler.tile to a smaller size.'
            )

    def _infinite_indices(self) -> Iterator[int]:
        generator = np.random.default_rng(self.seed)

        def sample_indices(indices: Sequence[int], count: int) -> list[int]:
            # np.resize repeats the permutation if it is shorter than `count`.
            order = np.resize(generator.permutation(len(indices)), count)
            return [indices[position] for position in order.tolist()]

        uniform_count = self.size - self._crops_per_class * len(self._centers)
        while True:
            epoch = sample_indices(range(self.size), uniform_count)
            for centers in filter(None, self._centers):
                epoch += sample_indices(centers, self._crops_per_class)
            yield from sample_indices(epoch, len(epoch)) if self.shuffle else epoch
