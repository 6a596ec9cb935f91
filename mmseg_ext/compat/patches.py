"""Patch the MM libraries to run on current Python and PyTorch.

Importing this module applies the patches. None changes a model's outputs.
"""

import functools
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import IO, Any, NoReturn

import numpy as np
import torch

from .legacy_checkpoint import is_legacy_checkpoint, load_legacy_checkpoint


def _restore_find_loader() -> None:
    """Define `pkgutil.find_loader`, which MMEngine and mmcv call and 3.14 removed."""

    def find_loader(module_name: str) -> object:
        spec = find_spec(module_name)
        return spec.loader if spec else None

    vars(pkgutil).setdefault('find_loader', find_loader)


def _require_mmcv_and_opencv() -> None:
    if find_spec('mmcv') is None:
        raise ImportError(
            'mmseg_ext needs mmcv, which is not installed. '
            'Run: pip install mmcv-lite==2.1.0'
        )
    try:
        import_module('cv2')
    except ImportError as error:
        raise ImportError(
            f'OpenCV does not load ({error}). On a machine with no display, run: '
            'pip install --force-reinstall --no-deps opencv-python-headless'
        ) from error


class _MissingOps(ModuleType):
    """Let MMSeg import `mmcv.ops` under mmcv-lite. An op fails when it is called."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith('__'):
            raise AttributeError(name)

        def raise_missing_op(*args: Any, **kwargs: Any) -> NoReturn:
            raise RuntimeError(
                f"The op '{name}' needs a compiled mmcv, and this is mmcv-lite. "
                'Build mmcv 2.1.0 with its ops, or use a model that needs none.'
            )

        return raise_missing_op


def _install_compiled_ops_stub() -> None:
    name = 'mmcv._ext'
    if name not in sys.modules and find_spec(name) is None:
        stub = _MissingOps(name)
        # With no loader, MMEngine's mmcv_full_available() stays False.
        stub.__spec__ = ModuleSpec(name, None)
        sys.modules[name] = stub


def _skip_multimodal_models() -> None:
    """Disable MMPretrain's BLIP, which breaks its import under transformers 5."""
    try:
        metadata.version('pycocotools')
        transformers_major = int(metadata.version('transformers').split('.')[0])
    except metadata.PackageNotFoundError:
        return
    if transformers_major >= 5:
        dependency: Any = import_module('mmpretrain.utils.dependency')
        dependency.WITH_MULTIMODAL = False


def _allow_mmengine_checkpoints() -> None:
    """Let `torch.load(weights_only=True)` read the log history that MMEngine saves."""
    from mmengine.logging import HistoryBuffer

    # The real getattr would let a file reach any attribute of any allowed object.
    def get_history_statistic(owner: object, name: str) -> object:
        if owner is HistoryBuffer and name in ('min', 'max', 'mean', 'current'):
            return getattr(HistoryBuffer, name)
        raise RuntimeError(f"a checkpoint may not read the attribute '{name}'")

    multiarray = import_module('numpy._core.multiarray')
    torch.serialization.add_safe_globals(
        [
            HistoryBuffer,
            (get_history_statistic, 'builtins.getattr'),
            np.ndarray,
            np.dtype,
            np.dtypes.Float64DType,
            np.dtypes.Float32DType,
            np.dtypes.Int64DType,
            multiarray._reconstruct,
            multiarray.scalar,
            # Their names in files written under NumPy 1.
            (multiarray._reconstruct, 'numpy.core.multiarray._reconstruct'),
            (multiarray.scalar, 'numpy.core.multiarray.scalar'),
        ]
    )


def _allow_byte_order_mark_in_configs() -> None:
    """Accept the byte order mark that Windows editors write, as Python does."""

    def open_text(file: str, mode: str = 'r', encoding: str | None = None) -> IO[Any]:
        is_utf8_read = mode == 'r' and encoding == 'utf-8'
        return open(file, mode, encoding='utf-8-sig' if is_utf8_read else encoding)

    vars(import_module('mmengine.config.config'))['open'] = open_text


def _escape_templates_in_config_text() -> None:
    """Keep a string with `{{ }}` from being expanded when a dumped config is read."""
    config_class = import_module('mmengine.config.config').Config
    get_text = config_class.pretty_text.fget
    # In this text, two opening braces occur only inside string literals.
    config_class.pretty_text = property(
        lambda cfg: re.sub(r'\{(?=\{)', r'\\x7b', get_text(cfg))
    )


def _allow_legacy_checkpoints() -> None:
    """Let MMEngine's loaders read non-zip files, which `torch.load` rejects."""
    from mmengine.runner.checkpoint import CheckpointLoader, load_from_local

    @CheckpointLoader.register_scheme(prefixes='', force=True)
    def load_from_local_file(filename: str, map_location: object) -> object:
        if os.path.isfile(path := os.path.expanduser(filename)):
            with open(path, 'rb') as file:
                if is_legacy_checkpoint(file):
                    return load_legacy_checkpoint(file)
        return load_from_local(filename, map_location)


def _rename_broadcast_buffers() -> None:
    """Pass MMEngine's `broadcast_buffers` under the name that PyTorch 2.13 gave it."""
    from mmengine.model import MMDistributedDataParallel

    from .training_state import get_unsynchronized_buffer_options

    if 'broadcast_buffers' in get_unsynchronized_buffer_options():
        return
    initialize = MMDistributedDataParallel.__init__

    @functools.wraps(initialize)
    def initialize_with_new_name(*args: Any, **kwargs: Any) -> None:
        if 'broadcast_buffers' in kwargs:
            kwargs.setdefault('forward_sync_buffers', kwargs.pop('broadcast_buffers'))
        initialize(*args, **kwargs)

    MMDistributedDataParallel.__init__ = initialize_with_new_name


_restore_find_loader()
_require_mmcv_and_opencv()
_allow_byte_order_mark_in_configs()
_install_compiled_ops_stub()
_skip_multimodal_models()
_allow_mmengine_checkpoints()
_escape_templates_in_config_text()
_allow_legacy_checkpoints()
_rename_broadcast_buffers()
# MMEngine imports it for every `mmseg::` base, so users cannot avoid the warning.
warnings.filterwarnings('ignore', message='pkg_resources is deprecated')
