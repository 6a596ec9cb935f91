"""Read checkpoint files without executing their content."""

import pickle
import tarfile
import zipfile
from pathlib import Path

import safetensors.torch
import torch

from ..compat.legacy_checkpoint import is_legacy_checkpoint, load_legacy_checkpoint
from ..errors import InputError
from ..packaged import list_shipped_models
from .download import read_source
from .format import Checkpoint, sanitize_checkpoint


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Read `source` to the CPU, as a dict with `state_dict` and `meta`."""
    checkpoint = read_raw_checkpoint(source)
    if not isinstance(checkpoint, dict):
        checkpoint = {}
    weights = checkpoint.get('state_dict', checkpoint)
    if not (isinstance(weights, dict) and any(map(torch.is_tensor, weights.values()))):
        raise InputError(
            f'{source} contains no weights. Pass a checkpoint such as iter_N.pth.'
        )
    if 'state_dict' not in checkpoint:
        checkpoint = dict(state_dict=weights)
    checkpoint.setdefault('meta', {})
    sanitize_checkpoint(checkpoint, source)
    return checkpoint


def read_raw_checkpoint(source: str | Path) -> object:
    """Return the object stored in `source`, whatever its structure."""
    return read_source(source, _read_file)


def _read_file(path: Path, name: str) -> object:
    if name.lower().endswith('.onnx'):
        raise InputError(f'{name} is already exported. Pass its checkpoint.')
    if not path.is_file():
        raise InputError(
            f'The checkpoint {path.absolute()} is not a file. Check the '
            'checkpoint argument or load_from, or train the model first. '
            f'The shipped models are {", ".join(list_shipped_models())}.'
        )
    with path.open('rb') as file:
        try:
            if name.endswith('.safetensors'):
                return safetensors.torch.load_file(path)
            if is_legacy_checkpoint(file):
                return load_legacy_checkpoint(file)
            # `torch.load` skips the checksums, and would load corrupted weights.
            with zipfile.ZipFile(file) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f'{member} fails its checksum')
            file.seek(0)
            return torch.load(file, map_location='cpu', weights_only=True)
        # Corrupted bytes can raise almost any error in the unpickler.
        except Exception as error:
            raise InputError(f'{name} {_describe_failure(path, error)}') from error


def _describe_failure(path: Path, error: Exception) -> str:
    if isinstance(error, pickle.UnpicklingError) and 'GLOBAL' in str(error):
        return (
            'contains Python objects, and loading them could execute code. Ask its '
            'author for a file that contains only the state_dict.'
        )
    if tarfile.is_tarfile(path):
        return (
            'is a tar archive, as PyTorch 0.1 wrote. Extract the checkpoint from it, '
            'or use a later release of the weights.'
        )
    return (
        'is corrupted or truncated, or is not a checkpoint. Copy or download it '
        'again, or use an earlier checkpoint.'
    )
