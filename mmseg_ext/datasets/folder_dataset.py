"""The dataset class for custom data."""

from mmseg.registry import DATASETS

from .base import CheckedSegDataset


@DATASETS.register_module()
class FolderDataset(CheckedSegDataset):
    """Custom image and annotation directories. `init` writes its config."""
