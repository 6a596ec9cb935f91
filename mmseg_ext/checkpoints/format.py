"""The checkpoint format, which docs/checkpoints.md describes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mmengine.config import Config
from torch import Tensor, nn

from ..config.inference import infer_scale_mode
from ..errors import InputError
from ..models.introspection import get_model_geometry
from ..structures.scale import ScalePolicy
from ..version import __version__

FORMAT_VERSION = 1

#: The content of a checkpoint file. Hooks may add any key.
type Checkpoint = dict[str, Any]


def convert_to_builtin_types(value: Any) -> Any:
    """Copy `value` using only types that `torch.load(weights_only=True)` accepts."""
    if isinstance(value, Mapping):
        return {
            convert_to_builtin_types(key): convert_to_builtin_types(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        items = [convert_to_builtin_types(item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if value is None or isinstance(value, str | int | float | Tensor):
        return value
    # A class in a config is stored as its registered name.
    return getattr(value, '__name__', None) or str(value)


def get_plugin_metadata(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return `meta.mmseg_ext`, or an empty dict for an upstream checkpoint."""
    metadata: dict[str, Any] = checkpoint.get('meta', {}).get('mmseg_ext', {})
    return metadata


def read_scale_policy(checkpoint: Checkpoint) -> ScalePolicy | None:
    """Return the stored policy, or infer it where only `long_side` is stored."""
    meta = get_plugin_metadata(checkpoint)
    if 'input_scale' in meta or not meta.get('long_side'):
        return ScalePolicy.from_config(meta.get('input_scale'))
    return ScalePolicy(infer_scale_mode(meta['config']), long_side=meta['long_side'])


def add_checkpoint_metadata(
    checkpoint: Checkpoint, cfg: Config, model: nn.Module
) -> None:
    """Convert the `checkpoint` that MMEngine assembled to this format, in place."""
    meta = checkpoint['meta']
    meta.setdefault('mmseg_ext', {}).update(
        format_version=FORMAT_VERSION,
        version=__version__,
        config=cfg.to_dict(),
        geometry=get_model_geometry(model),
    )
    checkpoint['meta'] = convert_to_builtin_types(meta)
    if 'message_hub' in checkpoint:
        # The scalar history consists of pickled objects, and duplicates the logs.
        runtime_info = dict(checkpoint['message_hub']['runtime_info'])
        runtime_info.pop('cfg', None)
        checkpoint['message_hub'] = dict(
            log_scalars={},
            runtime_info=convert_to_builtin_types(runtime_info),
            resumed_keys=dict.fromkeys(runtime_info, True),
        )
    if 'optimizer' in checkpoint:
        checkpoint['optimizer'] = convert_to_builtin_types(checkpoint['optimizer'])


def sanitize_checkpoint(checkpoint: Checkpoint, source: object) -> None:
    """Reject a newer format, and remove the text that `Runner.resume` executes."""
    checkpoint.get('meta', {}).pop('config', None)
    version = get_plugin_metadata(checkpoint).get('format_version', FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise InputError(
            f'{source} has format version {version}, and this release reads up to '
            f'{FORMAT_VERSION}. Upgrade mmseg_ext.'
        )


def get_state_dict(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Return the tensors of `checkpoint`, without DDP's `module.` key prefix."""
    state_dict = checkpoint.get('state_dict', checkpoint)
    return {key.removeprefix('module.'): value for key, value in state_dict.items()}
