"""Embed and verify the record that identifies a file as an unmodified result.

The record holds a hash of the source's path and the CRC-32 of the rest of the file.
It is stored in the format's metadata, so it needs no sidecar file and survives a copy.
"""

import enum
import hashlib
import mmap
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SOFTWARE_MARKER = b'mmseg_ext'
_RECORD = re.compile(rb'mmseg_ext source=(\w{16}) crc32=(\w{8})')
_RECORD_PREFIX = b'mmseg_ext source='


class Provenance(enum.Enum):
    """The origin of an existing file, relative to a result that would replace it."""

    FOREIGN = enum.auto()
    MODIFIED = enum.auto()
    OTHER_SOURCE = enum.auto()
    REPLACEABLE = enum.auto()


class _Format(NamedTuple):
    #: Encodes a record as a metadata element of the format.
    wrap_record: Callable[[bytes], bytes]
    #: The byte offset of that element. None appends it.
    offset: int | None
    #: Identifies results of format 1, which have a marker and no record.
    marker: bytes | None


def _wrap_png(record: bytes) -> bytes:
    chunk = b'tEXtSoftware\0' + record
    return (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)


def _wrap_jpeg(record: bytes) -> bytes:
    return b'\xff\xfe' + (len(record) + 2).to_bytes(2) + record


def _wrap_mp4(record: bytes) -> bytes:
    return (len(record) + 8).to_bytes(4) + b'free' + record


def _wrap_onnx(record: bytes) -> bytes:
    """Encode a `metadata_props` entry (field 14), which protobuf merges on load."""
    key, value = b'provenance', b'"%b"' % record
    entry = b'\x0a%c%b\x12%c%b' % (len(key), key, len(value), value)
    return b'\x72%c%b' % (len(entry), entry)


def _wrap_zip(record: bytes) -> bytes:
    """Encode an archive comment, which absorbs the 2 bytes of the empty one."""
    return (len(record) + 2).to_bytes(2, 'little') + record


def _wrap_json(record: bytes) -> bytes:
    return b'"provenance": "%b", ' % record


def _wrap_python(record: bytes) -> bytes:
    return b'\n# %b\n' % record


_FORMATS = {
    # After the IHDR chunk, and after the JFIF segment.
    '.png': _Format(_wrap_png, 33, _wrap_png(SOFTWARE_MARKER)),
    '.jpg': _Format(_wrap_jpeg, 20, _wrap_jpeg(SOFTWARE_MARKER)),
    '.json': _Format(_wrap_json, 1, b'{"software": "mmseg_ext"'),
    '.py': _Format(_wrap_python, None, None),
    '.zip': _Format(_wrap_zip, -2, None),
    '.mp4': _Format(_wrap_mp4, None, _wrap_mp4(SOFTWARE_MARKER)),
    # NumPy ignores the bytes after the array.
    '.npy': _Format(_wrap_mp4, None, _wrap_mp4(SOFTWARE_MARKER)),
    '.onnx': _Format(_wrap_onnx, None, b'\x0a\x09mmseg_ext\x12'),
}


def _hash_source(source: str | None) -> bytes:
    path = os.fsencode(os.path.realpath(source)) if source else b''
    return hashlib.blake2b(path, digest_size=8).hexdigest().encode()


def _encode_record(suffix: str, source: str | None, checksum: int) -> bytes:
    record = b'%b%b crc32=%08x' % (_RECORD_PREFIX, _hash_source(source), checksum)
    return _FORMATS[suffix.lower()].wrap_record(record)


def embed_record(content: bytes, suffix: str, source: str | None) -> bytes:
    """Return `content`, an encoded file of type `suffix`, with its record."""
    offset = _FORMATS[suffix.lower()].offset
    offset = len(content) if offset is None else offset
    element = _encode_record(suffix, source, zlib.crc32(content))
    return b''.join((content[:offset], element, content[offset:]))


def add_record(path: Path, suffix: str, source: str | None) -> None:
    """Add the record to the file `path`, without loading a large format in memory."""
    if _FORMATS[suffix.lower()].offset is not None:
        path.write_bytes(embed_record(path.read_bytes(), suffix, source))
        return
    with path.open('rb+') as file:
        checksum = 0
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
        file.write(_encode_record(suffix, source, checksum))


def read_provenance(path: Path, source: str | None = None) -> Provenance:
    """Classify the existing `path`. `source=None` accepts any source's result."""
    file_format = _FORMATS.get(path.suffix.lower())
    if not (file_format and path.is_file() and path.stat().st_size):
        return Provenance.FOREIGN
    with (
        path.open('rb') as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        memoryview(content) as view,
    ):
        find = content.find if (file_format.offset or 0) > 0 else content.rfind
        index = find(_RECORD_PREFIX)
        match = _RECORD.match(content[index : index + 64]) if index >= 0 else None
        if not match:
            is_marked = file_format.marker and find(file_format.marker) >= 0
            return Provenance.REPLACEABLE if is_marked else Provenance.FOREIGN
        element = file_format.wrap_record(match[0])
        start = find(element)
        checksum = zlib.crc32(view[start + len(element) :], zlib.crc32(view[:start]))
    if start < 0 or b'%08x' % checksum != match[2]:
        return Provenance.MODIFIED
    if source and match[1] != _hash_source(source):
        return Provenance.OTHER_SOURCE
    return Provenance.REPLACEABLE
