"""A training pipeline, split into deterministic loading and one random crop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmcv.transforms import Resize as BaseResize
from mmengine.dataset import BaseDataset
from mmseg.datasets import LoadAnnotations, PackSegInputs
from mmseg.datasets.transforms import Resize
from numpy.typing import NDArray

from ..transforms.geometry import CropParameters, PackSegInputsWithRows, RandomScaleCrop
from ..transforms.loading import ImageReader, MaskReader
from ..transforms.scale import ImagePad, InputScale
from .cached_readers import CachedImageReader, CachedMaskReader

# Exact types, because a subclass may be random.
_DETERMINISTIC_STEPS = (
    *(CachedImageReader, ImageReader, LoadImageFromFile),
    *(CachedMaskReader, MaskReader, LoadAnnotations),
    *(BaseResize, Resize, InputScale, ImagePad),
)


def find_random_step(transforms: Sequence[object]) -> object | None:
    """Return the first transform that is not known to be deterministic, if any."""
    *steps, pack = transforms
    unknown = [step for step in steps if type(step) not in _DETERMINISTIC_STEPS]
    if type(pack) not in (PackSegInputs, PackSegInputsWithRows):
        unknown.append(pack)
    return next(iter(unknown), None)


class UnsupportedDatasetError(Exception):
    """The dataset cannot stay on the device. The message gives the cause."""


class SplitPipeline:
    """Runs a dataset's deterministic steps apart from its `RandomScaleCrop`."""

    def __init__(self, dataset: BaseDataset) -> None:
        if not all(
            getattr(type(dataset), name, None) is getattr(BaseDataset, name)
            for name in ('__getitem__', 'prepare_data')
        ):
            raise UnsupportedDatasetError(f'it is a {type(dataset).__name__}')
        *steps, pack = dataset.pipeline.transforms
        self._crop = steps.pop() if type(steps[-1]) is RandomScaleCrop else None
        if step := find_random_step([*steps, pack]):
            raise UnsupportedDatasetError(f'its pipeline has {type(step).__name__}')
        self._dataset = dataset
        self._steps = steps
        self._meta_keys = pack.meta_keys
        self.interpolation = self._crop.interpolation if self._crop else 'bilinear'
        self.ignore_index = self._crop.ignore_index if self._crop else 255

    def _load_sample(self, index: int) -> dict[str, Any]:
        results: dict[str, Any] = self._dataset.get_data_info(index)
        for step in self._steps:
            results = step(results)
        image, labels = results['img'], results.get('gt_seg_map')
        if (
            results['seg_fields'] != ['gt_seg_map']
            or labels is None
            or image.shape != (*labels.shape, 3)
            or not image.dtype == labels.dtype == np.uint8
        ):
            raise UnsupportedDatasetError(
                'its samples are not three-channel uint8 images with one mask'
            )
        return results

    def load_arrays(self, index: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the uncropped (H, W, 3) image and (H, W) mask of a sample."""
        results = self._load_sample(index)
        return results['img'], results['gt_seg_map']

    def load_metadata(self, index: int) -> dict[str, Any]:
        """Return the pipeline's results before the crop, without the arrays."""
        results = self._load_sample(index)
        results['img_shape'] = results.pop('img').shape[:2]
        del results['gt_seg_map']
        return results

    def sample_crop(
        self, index: int, source_meta: dict[str, Any]
    ) -> tuple[CropParameters, dict[str, Any]]:
        """Draw a crop as the pipeline would. Return it with the packed metainfo."""
        results = {**source_meta, 'sample_idx': index}
        height, width = size = results['img_shape']
        if self._crop is None:
            crop = CropParameters(slice(0, height), slice(0, width), size)
        else:
            labels = self.load_arrays(index)[1] if self._crop.reads_labels else None
            crop = self._crop.sample_parameters(size, labels, index)
            crop.update_metadata(results, height)
        return crop, {key: results[key] for key in self._meta_keys if key in results}
