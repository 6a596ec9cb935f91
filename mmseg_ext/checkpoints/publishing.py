"""Write checkpoints for distribution."""

import io
from pathlib import Path

import torch

from ..config.inference import extract_inference_config
from ..errors import InputError
from ..io.outputs import create_files, require_absent
from .format import Checkpoint, get_plugin_metadata, get_state_dict, read_scale_policy
from .reader import read_checkpoint

_PUBLISHED_META_KEYS = ('mmseg_ext', 'dataset_meta', 'iter', 'seed')


def publish_checkpoint(source: str | Path, output_path: Path) -> None:
    """Copy `source` to `output_path` without its training state and local paths."""
    checkpoint = read_checkpoint(source)
    plugin_metadata, meta = get_plugin_metadata(checkpoint), checkpoint['meta']
    if not plugin_metadata:
        raise InputError(f'source must be saved by mmseg_ext, but {source} was not.')
    require_absent([output_path])
    # An inferred policy depends on the training config, which is removed.
    if policy := read_scale_policy(checkpoint):
        plugin_metadata['input_scale'] = policy.to_config()
    plugin_metadata['config'] = extract_inference_config(plugin_metadata['config'])
    published = dict(
        meta={key: meta[key] for key in _PUBLISHED_META_KEYS if key in meta},
        state_dict=get_state_dict(checkpoint),
    )
    create_checkpoint_file(published, output_path)


def create_checkpoint_file(checkpoint: Checkpoint, path: Path) -> None:
    """Save `checkpoint` atomically to `path`, which must not exist."""
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    create_files({path: buffer.getvalue()})
