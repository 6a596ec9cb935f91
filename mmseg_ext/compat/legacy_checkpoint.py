"""Read the non-zip format of PyTorch before 1.6, without executing its content.

Current releases reject this format under `weights_only=True`. It is five pickles
(magic number, protocol version, system information, the object, storage keys),
then each storage as a little-endian int64 element count and its bytes.
"""

import os
import pickle
from typing import Any, BinaryIO

import numpy as np
import torch
from torch._weights_only_unpickler import Unpickler
from torch.serialization import MAGIC_NUMBER, PROTOCOL_VERSION

_SIGNATURE = pickle.dumps(MAGIC_NUMBER, protocol=2)


def is_legacy_checkpoint(file: BinaryIO) -> bool:
    """Check the signature of `file`, and rewind it."""
    signature = file.read(len(_SIGNATURE))
    file.seek(0)
    return signature == _SIGNATURE


def load_legacy_checkpoint(file: BinaryIO) -> Any:
    """Load `file` to the CPU, with the unpickler of `torch.load(weights_only=True)`."""
    buffers: dict[str, torch.Tensor] = {}
    unallocated_size = os.fstat(file.fileno()).st_size

    def allocate_storage(record: tuple[Any, ...]) -> torch.TypedStorage:
        nonlocal unallocated_size
        _, storage_type, key, _, element_count, view = record
        dtype = storage_type.dtype
        if key not in buffers:
            byte_count = element_count * dtype.itemsize
            unallocated_size -= byte_count
            if unallocated_size < 0:
                raise EOFError('the storages are larger than the file')
            # NumPy's memory is not resizable, so a tensor cannot extend past it.
            buffers[key] = torch.from_numpy(np.zeros(byte_count, np.uint8))
        element_counts[key] = element_count
        storage = buffers[key].untyped_storage()
        if view is not None:
            _, start, length = view
            first_byte = start * dtype.itemsize
            storage = storage[first_byte : first_byte + length * dtype.itemsize]
        return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)

    def load_pickle() -> Any:
        unpickler: Any = Unpickler(file, encoding='utf-8')
        unpickler.persistent_load = allocate_storage
        return unpickler.load()

    element_counts: dict[str, int] = {}
    _, version, _, checkpoint, keys = (load_pickle() for _ in range(5))
    if version != PROTOCOL_VERSION or sorted(keys) != sorted(buffers):
        raise pickle.UnpicklingError('the storage keys or the version are invalid')
    for key in keys:
        element_count = int.from_bytes(file.read(8), 'little')
        byte_count = file.readinto(buffers[key].numpy())  # type: ignore[attr-defined]
        if (element_count, byte_count) != (element_counts[key], len(buffers[key])):
            raise EOFError(f'storage {key} is truncated')
    return checkpoint
