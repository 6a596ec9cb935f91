"""Small datasets, and functions that corrupt their files."""

import json
import shutil
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
from mmseg.registry import DATASETS
from PIL import ExifTags, Image
from project_support import IMAGE_SIZE
from support import read_image, save_image

from mmseg_ext.errors import IssueCode

LOAD_PIPELINE = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
#: The registry entry of the reader for `write_polygons`.
POLYGON_READER = 'polygon_reader:PolygonReader'


def create_dataset_config(root, images='images', masks='masks', **options):
    """Return the config of a dataset in `root`, by default a two-class one."""
    if 'type' not in options:
        defaults = dict(type='FolderDataset', metainfo=dict(classes=('ground', 'box')))
        options = defaults | options
    prefixes = dict(img_path=images, seg_map_path=masks)
    config = dict(data_root=str(root), data_prefix=prefixes, pipeline=LOAD_PIPELINE)
    # Serialization runs a garbage collection, which takes longer than most tests.
    return config | dict(serialize_data=False) | options


def build_dataset(root, images='images', masks='masks', **options):
    return DATASETS.build(create_dataset_config(root, images, masks, **options))


def write_polygons(path, mask, class_names):
    """Write the nonzero classes of `mask` (H, W) as LabelMe JSON, and return `path`."""
    shapes = [
        dict(label=name, points=contour[:, 0].tolist())
        for class_id, name in enumerate(class_names[1:], start=1)
        for contour in cv2.findContours(
            np.uint8(mask == class_id), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )[0]
    ]
    document = dict(shapes=shapes, imageHeight=mask.shape[0], imageWidth=mask.shape[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def save_array(path, pixels, **options):
    """Save `pixels` without converting their dtype."""
    Image.fromarray(pixels).save(path, **options)


def create_orientation_tags(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def truncate_file(path, fraction):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])


def _convert_to_jpeg(path, suffix='.png', **options):
    pixels = read_image(path)
    if pixels.ndim == 2:
        # A JPEG mask with a foreground of 1 would not decode as binary.
        pixels *= 255
    path.unlink()
    save_array(path.with_suffix(suffix), pixels, format='JPEG', **options)


def _truncate_as_jpeg(path):
    _convert_to_jpeg(path, quality=100)
    truncate_file(path, 0.7)


def _declare_196_megapixels(path):
    """Change only the header, so that decoding would raise a different error."""
    content = path.read_bytes()
    header = b'IHDR' + struct.pack('>II', 14_000, 14_000) + content[24:29]
    checksum = struct.pack('>I', zlib.crc32(header))
    path.write_bytes(content[:12] + header + checksum + content[33:])


class Fault(NamedTuple):
    """A corruption of one sample of `write_box_dataset`, and the expected issue."""

    directory_name: str
    corrupt: Callable[[Path], object]
    code: IssueCode
    pattern: str

    def apply(self, root, sample_name):
        self.corrupt(root / self.directory_name / f'{sample_name}.png')


FAULTS = {
    'label out of range': Fault(
        'masks',
        lambda path: save_image(path, np.full(IMAGE_SIZE, 7)),
        IssueCode.UNKNOWN_LABEL,
        r'masks/{}\.png.*value 7',
    ),
    '16-bit label': Fault(
        'masks',
        lambda path: save_array(path, np.full(IMAGE_SIZE, 256, np.uint16)),
        IssueCode.UNKNOWN_LABEL,
        r'masks/{}\.png.*value 256',
    ),
    'color mask': Fault(
        'masks',
        lambda path: save_image(path, np.full((*IMAGE_SIZE, 3), (1, 2, 3))),
        IssueCode.UNKNOWN_LABEL,
        r'masks/{}\.png is a color mask',
    ),
    'JPEG mask with a PNG suffix': Fault(
        'masks', _convert_to_jpeg, IssueCode.UNKNOWN_LABEL, r'masks/{}\.png.*lossless'
    ),
    'JPEG mask': Fault(
        'masks',
        lambda path: _convert_to_jpeg(path, '.jpg'),
        IssueCode.UNKNOWN_LABEL,
        r'masks/{}\.jpg.*lossless',
    ),
    'boolean tifffile mask': Fault(
        'masks',
        lambda path: tifffile.imwrite(path, read_image(path) > 0),
        IssueCode.UNREADABLE_MASK,
        r'masks/{}\.png.*white-is-zero',
    ),
    'different size': Fault(
        'masks',
        lambda path: save_image(path, np.zeros((20, 56))),
        IssueCode.SIZE_MISMATCH,
        r'masks/{}\.png is 20x56.*40x56',
    ),
    'missing mask': Fault(
        'masks', Path.unlink, IssueCode.MISSING_MASK, r'images/{}\.png has no mask'
    ),
    'float image': Fault(
        'images',
        lambda path: save_array(path, np.ones(IMAGE_SIZE, np.float32), format='TIFF'),
        IssueCode.UNREADABLE_IMAGE,
        r'images/{}\.png.*32-bit',
    ),
    'unrotated mask': Fault(
        'images',
        lambda path: _convert_to_jpeg(path, exif=create_orientation_tags(6)),
        IssueCode.SIZE_MISMATCH,
        r'masks/{}\.png.*EXIF orientation tag 6',
    ),
    'empty image': Fault(
        'images',
        lambda path: truncate_file(path, 0),
        IssueCode.UNREADABLE_IMAGE,
        r'images/{}\.png.*damaged',
    ),
    'truncated PNG': Fault(
        'images',
        lambda path: truncate_file(path, 0.5),
        IssueCode.UNREADABLE_IMAGE,
        r'images/{}\.png.*damaged',
    ),
    'truncated JPEG': Fault(
        'images',
        _truncate_as_jpeg,
        IssueCode.UNREADABLE_IMAGE,
        r'images/{}\.png.*damaged',
    ),
    'empty mask': Fault(
        'masks',
        lambda path: truncate_file(path, 0),
        IssueCode.UNREADABLE_MASK,
        r'masks/{}\.png.*damaged',
    ),
    'truncated mask': Fault(
        'masks',
        lambda path: truncate_file(path, 0.5),
        IssueCode.UNREADABLE_MASK,
        r'masks/{}\.png.*damaged',
    ),
    'oversized image': Fault(
        'images',
        _declare_196_megapixels,
        IssueCode.UNREADABLE_IMAGE,
        r'images/{}\.png.*196000000.*178956970.*tiles',
    ),
    'oversized mask': Fault(
        'masks',
        _declare_196_megapixels,
        IssueCode.UNREADABLE_MASK,
        r'masks/{}\.png.*196000000.*178956970.*tiles',
    ),
    'duplicate sample name': Fault(
        'images',
        lambda path: shutil.copy(path, path.with_suffix('.PNG')),
        IssueCode.DUPLICATE_SAMPLE,
        r'images/{}\.png name the same',
    ),
}
