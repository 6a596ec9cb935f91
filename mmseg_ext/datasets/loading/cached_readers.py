"""Serve the loading transforms of any MMSeg pipeline from the array cache."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from mmcv.transforms import BaseTransform, LoadImageFromFile
from mmengine.dataset import BaseDataset
from mmseg.datasets import LoadAnnotations

from ...io.array_cache import CacheEntry
from ...io.images import convert_to_uint8
from ..transforms.loading import (
    ImageReader,
    MaskReader,
    attach_image,
    attach_mask,
    is_default_color_reader,
)
from ..transforms.scale import InputScale
from ..validation.file_statistics import decode_and_record_image, decode_and_record_mask


class CachedReader(BaseTransform):
    """Returns the output of the transform `reader`, from a valid entry if possible."""

    PATH_KEY: ClassVar[str]
    ARRAY_KEY: ClassVar[str]
    CHANNEL_COUNT: ClassVar[int]

    def __init__(self, reader: BaseTransform) -> None:
        self.reader = reader
        #: If set, arrays are cached and returned at the working resolution.
        self.scale: InputScale | None = None

    @abstractmethod
    def get_cache_key(self, data_info: dict[str, Any]) -> str:
        """Return all that determines the decoded array, other than its file."""

    @abstractmethod
    def resize_array(self, array: np.ndarray) -> np.ndarray:
        """Apply `scale` to a decoded array."""

    @abstractmethod
    def decode_for_cache(self, data_info: dict[str, Any]) -> np.ndarray:
        """Return `decode_array`, and cache the file's statistics if possible."""

    def get_entry(self, data_info: dict[str, Any]) -> CacheEntry:
        cache_key = f'{self.get_cache_key(data_info)} {self.scale}'
        return CacheEntry(data_info[self.PATH_KEY], cache_key)

    def decode_array(self, data_info: dict[str, Any]) -> np.ndarray:
        """Run `reader`, and return its array at the original resolution."""
        array: np.ndarray = self.reader(dict(data_info, seg_fields=[]))[self.ARRAY_KEY]
        return array

    def read_array(self, data_info: dict[str, Any]) -> np.ndarray:
        """Return the cached array, or decode it without writing an entry."""
        if (array := self.get_entry(data_info).read_array()) is not None:
            return array
        return self.resize_array(self.decode_array(data_info))


class CachedImageReader(CachedReader):
    PATH_KEY, ARRAY_KEY, CHANNEL_COUNT = 'img_path', 'img', 3

    def get_cache_key(self, data_info: dict[str, Any]) -> str:
        reader = self.reader
        max_value = getattr(reader, 'max_value', None)
        return f'image {reader.color_type} {reader.imdecode_backend} {max_value}'

    def resize_array(self, array: np.ndarray) -> np.ndarray:
        return self.scale.resize_image(array) if self.scale else array

    def decode_for_cache(self, data_info: dict[str, Any]) -> np.ndarray:
        if not is_default_color_reader(self.reader):
            return self.decode_array(data_info)
        path = data_info['img_path']
        pixels = decode_and_record_image(path)
        return convert_to_uint8(pixels, self.reader.max_value, path)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        return attach_image(results, self.read_array(results))


class CachedMaskReader(CachedReader):
    PATH_KEY, ARRAY_KEY, CHANNEL_COUNT = 'seg_map_path', 'gt_seg_map', 1

    def get_cache_key(self, data_info: dict[str, Any]) -> str:
        if isinstance(self.reader, MaskReader):
            decoder_key = self.reader.decoder.get_cache_key(data_info['img_path'])
            return f'mask {decoder_key} {self.reader.label_mapping.class_ids}'
        mapping = data_info.get('label_map'), data_info.get('reduce_zero_label')
        return f'upstream mask {self.reader.imdecode_backend} {mapping}'

    def resize_array(self, array: np.ndarray) -> np.ndarray:
        return self.scale.resize_mask(array) if self.scale else array

    def decode_for_cache(self, data_info: dict[str, Any]) -> np.ndarray:
        if not isinstance(self.reader, MaskReader):
            return self.decode_array(data_info)
        path = data_info['seg_map_path']
        mask = decode_and_record_mask(path, data_info['img_path'], self.reader.decoder)
        return self.reader.label_mapping.convert_to_class_ids(mask, path)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if results.get(self.PATH_KEY) is None:
            return results
        return attach_mask(results, self.read_array(results))


def install_cached_readers(dataset: BaseDataset) -> list[CachedReader]:
    """Wrap the readers in the pipeline of a leaf `dataset`, and return the wrappers.

    Only exact types are wrapped, because a subclass may have other outputs.
    """
    steps = getattr(dataset.pipeline, 'transforms', [])
    for index, step in enumerate(steps):
        if type(step) is LoadImageFromFile and is_default_color_reader(step):
            # A dataset with custom listing still uses the plugin's decoders.
            steps[index] = step = ImageReader(**vars(step))
        if type(step) in (LoadImageFromFile, ImageReader):
            if not (step.to_float32 or step.ignore_empty):
                steps[index] = CachedImageReader(step)
        elif type(step) in (LoadAnnotations, MaskReader):
            steps[index] = CachedMaskReader(step)
    match steps:
        case [CachedImageReader(), CachedMaskReader(), InputScale() as scale, *_]:
            steps[0].scale = steps[1].scale = scale
    return [step for step in steps if isinstance(step, CachedReader)]
