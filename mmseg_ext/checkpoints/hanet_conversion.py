"""Convert the checkpoints of HANet's authors."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.registry import init_default_scope
from mmseg.datasets import CityscapesDataset
from mmseg.models import BaseSegmentor
from mmseg.registry import MODELS
from torch import Tensor

from ..config.loading import load_config_with_overrides, require_keys
from ..errors import InputError
from ..io.outputs import require_absent
from .format import add_checkpoint_metadata, get_state_dict
from .publishing import create_checkpoint_file
from .reader import read_checkpoint
from .validation import validate_state_dict

# Each key prefix of the authors' model, and its replacement. The first match applies.
_RENAMES = (
    (r'layer0\.', 'backbone.stem.'),
    (r'(layer[1-4])\.', r'backbone.\1.'),
    (r'aspp\.img_conv\.0\.', 'decode_head.aspp.pooled.0.conv.'),
    (r'aspp\.img_conv\.1\.', 'decode_head.aspp.pooled.0.bn.'),
    (r'aspp\.features\.0\.0\.', 'decode_head.aspp.pointwise.0.conv.'),
    (r'aspp\.features\.0\.1\.', 'decode_head.aspp.pointwise.0.bn.'),
    *(
        (rf'aspp\.features\.{i + 1}\.{j}\.', f'decode_head.aspp.dilated.{i}.{layer}.')
        for i in range(3)
        for j, layer in enumerate(('conv', 'bn'))
    ),
    (r'bot_aspp\.0\.', 'decode_head.project.conv.'),
    (r'bot_aspp\.1\.', 'decode_head.project.bn.'),
    (r'bot_fine\.0\.', 'decode_head.skip.conv.'),
    (r'bot_fine\.1\.', 'decode_head.skip.bn.'),
    (r'final1\.0\.', 'decode_head.decoder.0.conv.'),
    (r'final1\.1\.', 'decode_head.decoder.0.bn.'),
    (r'final1\.3\.', 'decode_head.decoder.1.conv.'),
    (r'final1\.4\.', 'decode_head.decoder.1.bn.'),
    (r'final2\.0\.', 'decode_head.conv_seg.'),
    (r'dsn\.0\.', 'auxiliary_head.conv.'),
    (r'dsn\.1\.', 'auxiliary_head.norm.'),
    (r'dsn\.4\.', 'auxiliary_head.conv_seg.'),
    (r'hanet(\d)\.attention_first\.0\.', r'gates.\1.conv1.'),
    (r'hanet(\d)\.attention_first\.1\.', r'gates.\1.norm1.'),
    (r'hanet(\d)\.attention_second\.0\.', r'gates.\1.conv2.'),
    (r'hanet(\d)\.attention_second\.1\.', r'gates.\1.norm2.'),
    (r'hanet(\d)\.attention_third\.0\.', r'gates.\1.conv3.'),
    (r'hanet(\d)\.pos_emb1d_2nd\.pos_layer\.weight', r'gates.\1.table'),
)


def convert_key(key: str) -> str:
    """Return the name in this package of the authors' `key`, or `key` if unknown."""
    for pattern, replacement in _RENAMES:
        renamed, match_count = re.subn(f'^{pattern}', replacement, key)
        if match_count:
            return renamed
    return key


def convert_hanet_checkpoint(
    config: str | Path,
    checkpoint: str | Path,
    output_path: str | Path,
    *,
    overrides: Mapping[str, Any] | None = None,
) -> int:
    """Convert a Cityscapes checkpoint of HANet's authors, as `convert-hanet` does.

    Args:
        config: A config file, or the name of a packaged one. Its model must have
            exactly the tensors of `checkpoint`.
        checkpoint: The authors' .pth file.
        output_path: The checkpoint to create. It must not exist.
        overrides: Config values by dotted key.

    Returns:
        The number of tensors written.
    """
    output_path = Path(output_path).expanduser()
    require_absent([output_path])
    cfg = load_config_with_overrides(config, overrides or {})
    require_keys(cfg, 'conversion', 'model')
    with torch.serialization.safe_globals([argparse.Namespace]):
        original = get_state_dict(read_checkpoint(checkpoint))
    init_default_scope('mmseg')
    model = MODELS.build(cfg.model)
    state_dict = _convert_state_dict(original, model)
    _validate_gate_reduction(state_dict, model, checkpoint)
    remedy = "Use the 'released' config of the same backbone."
    validate_state_dict(model, state_dict, checkpoint, remedy)
    converted = dict(
        state_dict=state_dict, meta=dict(dataset_meta=CityscapesDataset.METAINFO)
    )
    add_checkpoint_metadata(converted, cfg, model)
    create_checkpoint_file(converted, output_path)
    return len(state_dict)


def _convert_state_dict(
    original: Mapping[str, Tensor], model: BaseSegmentor
) -> dict[str, Tensor]:
    state_dict = {
        convert_key(key): tensor
        for key, tensor in original.items()
        if not key.startswith('criterion')
    }
    if not hasattr(model.backbone, 'stem'):
        # The standard 7x7 stem is the first two layers of the authors' layer0.
        state_dict = {
            key.replace('.stem.0.', '.conv1.').replace('.stem.1.', '.bn1.'): tensor
            for key, tensor in state_dict.items()
        }
    for index in range(len(getattr(model, 'gates', ()))):
        state_dict[f'gates.{index}.gain'] = torch.tensor(1.0)
    return state_dict


def _validate_gate_reduction(
    state_dict: Mapping[str, Tensor], model: BaseSegmentor, source: object
) -> None:
    for index, gate in enumerate(getattr(model, 'gates', ())):
        loaded_table = state_dict.get(f'gates.{index}.table')
        if loaded_table is not None and loaded_table.shape[1] != gate.table.shape[1]:
            loaded, expected = (
                round(gate.conv1.in_channels / table.shape[1])
                for table in (loaded_table, gate.table)
            )
            raise InputError(
                f'{source} has gates with reduction {loaded}, but the config has '
                f'{expected}. Set model.gate_cfg.reduction={loaded}, or use another '
                'config.'
            )
