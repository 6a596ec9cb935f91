"""Dataset classes, transforms and samplers. Importing this registers them."""

from .base import CheckedSegDataset
from .bdd100k import RawBDD100KDataset
from .camvid import CamVidDataset
from .cityscapes import RawCityscapesDataset
from .folder_dataset import FolderDataset
from .loading.class_uniform import ClassUniformSampler
from .transforms import (
    BatchColorJitter,
    BatchGaussianBlur,
    BatchPhotoMetricDistortion,
    PackSegInputsWithRows,
    RandomScaleCrop,
)
from .voc import RawVOCDataset

__all__ = [
    'BatchColorJitter',
    'BatchGaussianBlur',
    'BatchPhotoMetricDistortion',
    'CamVidDataset',
    'CheckedSegDataset',
    'ClassUniformSampler',
    'FolderDataset',
    'PackSegInputsWithRows',
    'RandomScaleCrop',
    'RawBDD100KDataset',
    'RawCityscapesDataset',
    'RawVOCDataset',
]
