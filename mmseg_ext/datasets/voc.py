"""The PASCAL VOC dataset."""

from typing import ClassVar

from mmseg.datasets import PascalVOCDataset
from mmseg.registry import DATASETS

from .base import CheckedSegDataset


@DATASETS.register_module()
class RawVOCDataset(CheckedSegDataset):
    """PASCAL VOC 2012. `data_root` is `VOC2012`, or its parent `VOCdevkit`."""

    METAINFO = PascalVOCDataset.METAINFO
    DIRECTORY_ALIASES: ClassVar[dict[str, str]] = {'.': 'VOC2012'}
