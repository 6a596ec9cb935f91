"""Resolve a checkpoint source to a file. MMEngine's loaders would unpickle it."""

import hashlib
import http.client
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch.hub
from mmengine.fileio import get_local_path
from mmengine.runner import checkpoint as mmengine_checkpoint

from ..errors import InputError, suggest_closest_match
from ..io.outputs import write_atomically
from ..packaged import checkpoint_path

_MODEL_ZOOS = {
    'open-mmlab': mmengine_checkpoint.get_external_models,
    'openmmlab': mmengine_checkpoint.get_external_models,
    'mmcls': mmengine_checkpoint.get_mmcls_models,
    'torchvision': mmengine_checkpoint.get_torchvision_models,
}


def read_source[T](source: str | Path, read: Callable[[Path, str], T]) -> T:
    """Read a path, a URL, or a name such as 'open-mmlab://resnet50_v1c'.

    Args:
        read: Takes a local file and its name for error messages. It must raise
            `InputError` for a truncated file, so that the file is not cached.
    """
    scheme, separator, name = str(source).partition('://')
    if not separator:
        path = checkpoint_path(source)
        return read(path, str(path))
    if scheme in _MODEL_ZOOS:
        urls = _MODEL_ZOOS[scheme]()
        if name not in urls:
            raise InputError(
                f"{scheme} has no model '{name}'.{suggest_closest_match(name, urls)}"
            )
        return _read_url(urls[name], read)
    if scheme in ('http', 'https'):
        return _read_url(str(source), read)
    with get_local_path(source) as local_path:
        return read(Path(local_path), str(source))


def _read_url[T](url: str, read: Callable[[Path, str], T]) -> T:
    path = _get_cache_path(url)
    # PyTorch also uses this cache, and leaves truncated downloads in it.
    with suppress(InputError):
        return read(path, url)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            torch.hub.download_url_to_file(url, str(temporary_path))
            return read(temporary_path, url)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f'Cannot download {url} ({error}). Retry, or save the file as {path}.'
        ) from error


def _get_cache_path(url: str) -> Path:
    name = url.rpartition('/')[2]
    # A name that ends in its hash is unique, and is where PyTorch would cache it.
    if not re.fullmatch(r'[\w.-]+-[0-9a-f]{8,}\.pth', name):
        name = f'{hashlib.sha256(url.encode()).hexdigest()[:16]}.pth'
    return Path(torch.hub.get_dir(), 'checkpoints', name)
