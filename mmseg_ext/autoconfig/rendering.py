"""Render the Python source of a generated config."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path

from ..config.traversal import MutableSection, Section
from .hyperparameters import MODEL_CONFIGS, Hyperparameters

_MAX_INLINE_LENGTH, _MAX_LINE_LENGTH = 60, 72


def render_literal(value: object) -> str:
    """Return Python source for `value`, without any `{{`, which MMEngine expands."""
    if isinstance(value, str | Path):
        return re.sub(r'\{(?=\{)', r'\\x7b', repr(str(value)))
    if isinstance(value, list | tuple):
        return _wrap_items('[', [render_literal(item) for item in value], ']')
    if not isinstance(value, Mapping):
        return repr(value)
    if all(isinstance(key, str) and key.isidentifier() for key in value):
        items = [f'{key}={render_literal(item)}' for key, item in value.items()]
        return _wrap_items('dict(', items, ')')
    items = [f'{render_literal(k)}: {render_literal(v)}' for k, v in value.items()]
    return _wrap_items('{', items, '}')


def _wrap_items(opening: str, items: list[str], closing: str) -> str:
    """Join `items` in brackets. yapf would take seconds for a long class list."""
    if len(line := ', '.join(items)) <= _MAX_INLINE_LENGTH and '\n' not in line:
        return opening + line + closing
    lines: list[str] = []
    for item in items:
        if lines and opening != 'dict(' and len(lines[-1] + item) < _MAX_LINE_LENGTH:
            lines[-1] += f' {item},'
        else:
            lines.append(f'{item},')
    return '\n'.join([opening, textwrap.indent('\n'.join(lines), '    '), closing])


def _create_model_section(
    model: str, class_count: int, *, use_dropout: bool, has_checkpoint: bool
) -> MutableSection:
    """Return the keys that override the `model` section of the base config."""
    jitter = dict(type='BatchColorJitter', brightness=0.3, contrast=0.4, saturation=0.4)
    losses = [dict(type='WeightedCrossEntropyLoss'), dict(type='MaskedDiceLoss')]
    section: MutableSection = dict(
        data_preprocessor=dict(color_augments=[jitter]),
        decode_head=dict(num_classes=class_count, loss_decode=losses),
    )
    if model.startswith('dcf'):
        section['auxiliary_head'] = dict(num_classes=class_count)
        if has_checkpoint:
            section['backbone'] = dict(init_cfg=None)
    elif not use_dropout:
        section['backbone'] = dict(dropout_ratios=(0.0, 0.0))
        if model == 'enet':
            section['decode_head']['block_dropout_ratio'] = 0.0
    return section


def render_config(
    model: str,
    dataset: Section,
    splits: Mapping[str, Section],
    hyperparameters: Hyperparameters,
    start_from: Path | None,
) -> str:
    """Return the source of a config that inherits from the base config of `model`.

    Args:
        dataset: The dataset keys that the splits have in common.
        splits: The remaining dataset keys of 'train' and of 'val'.
        start_from: The checkpoint that provides the initial weights.
    """
    budget, crop_size, iteration_count, weight_offset, use_rotation = hyperparameters
    model_section = _create_model_section(
        model,
        len(dataset['metainfo']['classes']),
        use_dropout=budget.use_dropout,
        has_checkpoint=start_from is not None,
    )
    worker_count, interval = budget.worker_count, max(iteration_count // 4, 1)
    text = f"""\
# Written by `mmseg-ext init`. The base defines the model and its optimizer.
_base_ = [__import__('mmseg_ext').config_path({render_literal(MODEL_CONFIGS[model])})]

# class_ids gives the class of each label in the masks, or 255 to ignore it.
# input_scale: 'resize' if objects scale with the frame, 'tile' if with the pixel.
dataset = {render_literal(dataset)}
train_set = {render_literal(splits['train'])}
val_set = {render_literal(splits['val'])}

crop_size = ({crop_size}, {crop_size})
_base_.train_pipeline[2].update(
    crop_size=crop_size, ratio_range=(0.75, 1.4), any_way_up={use_rotation}
)
workers = dict(num_workers={worker_count}, persistent_workers={worker_count > 0})
train_dataloader = dict(
    workers,
    batch_size={budget.batch_size},
    dataset=dict(dataset, **train_set, pipeline=_base_.train_pipeline),
)
val_dataloader = dict(workers, dataset=dict(dataset, **val_set))
test_dataloader = val_dataloader

model = {render_literal(model_section)}
train_cfg = dict(max_iters={iteration_count}, val_interval={interval})
auto_scale_lr = dict(base_batch_size={budget.batch_size})
default_hooks = dict(
    checkpoint=dict(interval={interval}),
    # A class has the weight 1 / ln(offset + its pixel fraction), or 1 if None.
    class_weights=dict(offset={weight_offset}),
)
"""
    if start_from:
        text += f"""
# The classifier is reinitialized, unless the classes are the same.
load_from = {render_literal(start_from)}
optim_wrapper = dict(optimizer=dict(lr=0.003))
"""
    return text
