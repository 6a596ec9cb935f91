import pytest
from project_support import write_box_dataset

from mmseg_ext.autoconfig import InitOptions


@pytest.fixture
def empty_options(tmp_path):
    """Options for `tmp_path/{images,masks}`, which do not exist yet."""
    return InitOptions(
        images=tmp_path / 'images', masks=tmp_path / 'masks', out=tmp_path / 'custom.py'
    )


@pytest.fixture
def options(empty_options):
    """Options for a dataset of six images with masks of 0 and 1."""
    write_box_dataset(empty_options.images, empty_options.masks)
    return empty_options
