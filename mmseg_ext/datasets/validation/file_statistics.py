"""Per-file statistics for validation, computed once and then cached."""

import base64
import hashlib
import json
import os
from collections import Counter
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...io.array_cache import CacheEntry
from ...io.images import (
    compute_peak_value,
    convert_to_uint8,
    decode_image,
    infer_max_value,
    read_header,
)
from ...io.mask_decoding import DecodedMask
from ..annotations import MaskDecoder

#: A mask with more distinct labels than this is a photograph.
MAX_LABELS = 1024
_THUMBNAIL_SIZE = 32, 32
_DIGEST_LENGTH = 16
_MASK_FILE_DECODER = MaskDecoder()


class ImageStatistics(NamedTuple):
    height: int
    width: int
    #: `compute_peak_value` of a 16-bit image, and None for an 8-bit one.
    peak: int | None
    #: The EXIF tag, which decoding has applied.
    orientation: int
    #: A hash of the decoded pixels.
    digest: str
    #: (32, 32) uint8 grayscale, resized by area.
    thumbnail: np.ndarray


class MaskStatistics(NamedTuple):
    height: int
    width: int
    #: The N distinct labels.
    labels: DecodedMask
    #: (N,) pixel counts of `labels`.
    counts: np.ndarray
    #: (N,) pixel counts in the top half of the mask.
    upper_counts: np.ndarray
    #: A hash of the decoded labels.
    digest: str


def read_image_statistics(path: str) -> ImageStatistics:
    """Return the statistics of an image, decoding it only on a cache miss."""
    record = _get_image_entry(path).read_or_compute(
        lambda: _serialize_image_statistics(path, decode_image(path))
    )
    height, width, peak, orientation, digest, encoded = json.loads(record.tobytes())
    thumbnail = np.frombuffer(base64.b64decode(encoded), np.uint8)
    return ImageStatistics(
        height, width, peak, orientation, digest, thumbnail.reshape(_THUMBNAIL_SIZE)
    )


def read_mask_statistics(
    path: str, image_path: str = '', decoder: MaskDecoder = _MASK_FILE_DECODER
) -> MaskStatistics:
    """Return the statistics of an annotation, decoding it only on a cache miss.

    A mask file needs neither `image_path` nor `decoder`.
    """
    record = _get_mask_entry(path, image_path, decoder).read_or_compute(
        lambda: _serialize_mask_statistics(decoder.decode_annotation(path, image_path))
    )
    height, width, fields, counts, upper_counts, digest = json.loads(record.tobytes())
    flags = fields['is_transparent']
    labels = DecodedMask(**fields)._replace(
        values=np.array(fields['values']),
        is_transparent=np.array(flags) if any(flags) else None,
    )
    return MaskStatistics(
        height, width, labels, np.array(counts), np.array(upper_counts), digest
    )


def decode_and_record_image(path: str) -> np.ndarray:
    """Return `decode_image(path)`, and cache its statistics."""
    entry = _get_image_entry(path)
    pixels = decode_image(path)
    entry.write_if_possible(_serialize_image_statistics(path, pixels))
    return pixels


def decode_and_record_mask(
    path: str, image_path: str, decoder: MaskDecoder
) -> DecodedMask:
    """Decode the annotation at `path`, and cache its statistics."""
    entry = _get_mask_entry(path, image_path, decoder)
    mask = decoder.decode_annotation(path, image_path)
    entry.write_if_possible(_serialize_mask_statistics(mask))
    return mask


def hash_file(path: str) -> str:
    """Return a cached digest of the bytes in `path`, or of its name if it is remote."""
    if not os.path.isfile(path):
        return hashlib.sha256(os.fsencode(path)).hexdigest()[:_DIGEST_LENGTH]

    def compute_digest() -> np.ndarray:
        with open(path, 'rb') as file:
            return np.frombuffer(hashlib.file_digest(file, 'sha256').digest(), np.uint8)

    digest = CacheEntry(path, 'file digest').read_or_compute(compute_digest)
    return digest.tobytes().hex()[:_DIGEST_LENGTH]


def _get_image_entry(path: str) -> CacheEntry:
    return CacheEntry(path, 'image statistics 1')


def _get_mask_entry(path: str, image_path: str, decoder: MaskDecoder) -> CacheEntry:
    return CacheEntry(path, f'mask statistics 1 {decoder.get_cache_key(image_path)}')


def _hash_arrays(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _encode_json(*fields: object) -> np.ndarray:
    return np.frombuffer(json.dumps(fields).encode(), np.uint8)


def _serialize_image_statistics(path: str, pixels: np.ndarray) -> np.ndarray:
    peak = compute_peak_value(pixels) if pixels.dtype == np.uint16 else None
    gray = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    # One axis at a time: INTER_AREA averages only if no axis is enlarged.
    for size in ((_THUMBNAIL_SIZE[0], len(gray)), _THUMBNAIL_SIZE):
        gray = cv2.resize(gray, size, interpolation=cv2.INTER_AREA)
    if peak is not None:
        gray = convert_to_uint8(gray.clip(max=peak), infer_max_value(peak), path)
    thumbnail = base64.b64encode(gray.tobytes()).decode()
    *_, orientation = read_header(path, 'image')
    digest = _hash_arrays(pixels)
    return _encode_json(*pixels.shape[:2], peak, orientation, digest, thumbnail)


def _count_labels(values: np.ndarray) -> Counter[int]:
    """Count the `MAX_LABELS` most frequent values. The last absorbs the others."""
    if values.dtype == np.uint8 and values.size:
        image = Image.fromarray(np.atleast_2d(values))
        labels, counts = np.arange(256), np.array(image.histogram())
    else:
        labels, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts)[: np.count_nonzero(counts)]
    kept = order[:MAX_LABELS]
    # The total must stay exact, because transparent pixels can have arbitrary colors.
    counts[kept[-1:]] += counts[order[MAX_LABELS:]].sum()
    return Counter(dict(zip(labels[kept].tolist(), counts[kept].tolist(), strict=True)))


def _count_pixels(mask: DecodedMask, rows: slice) -> Counter[tuple[int, bool]]:
    """Count the pixels in `rows` by their value and by their transparency."""
    groups = {False: mask.values[rows]}
    if mask.is_transparent is not None:
        flags = mask.is_transparent[rows]
        groups = {False: mask.values[rows][~flags], True: mask.values[rows][flags]}
    return Counter(
        {
            (value, is_transparent): count
            for is_transparent, values in groups.items()
            for value, count in _count_labels(values).items()
        }
    )


def _serialize_mask_statistics(mask: DecodedMask) -> np.ndarray:
    middle_row = (len(mask.values) + 1) // 2
    upper_counts = _count_pixels(mask, slice(middle_row))
    counts = upper_counts + _count_pixels(mask, slice(middle_row, None))
    keys = sorted(counts)
    values, flags = zip(*keys, strict=True)
    palette = mask.palette[: values[-1] + 1]
    labels = mask._asdict() | dict(values=values, palette=palette, is_transparent=flags)
    digest = _hash_arrays(
        mask.values,
        np.array(palette, np.int32),
        *([] if mask.is_transparent is None else [mask.is_transparent]),
    )
    return _encode_json(
        *mask.values.shape,
        labels,
        [counts[key] for key in keys],
        [upper_counts[key] for key in keys],
        digest,
    )
