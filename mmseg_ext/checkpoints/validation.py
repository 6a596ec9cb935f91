"""Check that a checkpoint matches a model."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor, nn

from ..compat.normalization import NORMALIZATION_KEYS
from ..errors import InputError, format_truncated_list
from ..models.introspection import get_model_geometry, unwrap_model
from .format import Checkpoint, get_plugin_metadata, get_state_dict


class StateDictDiff(NamedTuple):
    """The keys at which a loaded state dict differs from a model's."""

    #: In the model only.
    missing: list[str]
    #: In the loaded state dict only.
    unexpected: list[str]
    #: In both, with different shapes.
    mismatched: list[str]


def compare_state_dicts(
    expected: Mapping[str, Tensor], loaded: Mapping[str, Tensor]
) -> StateDictDiff:
    """Compare keys and shapes. `loaded` may also contain `NORMALIZATION_KEYS`."""
    return StateDictDiff(
        missing=[key for key in expected if key not in loaded],
        unexpected=[
            key
            for key in loaded
            if key not in expected and key not in NORMALIZATION_KEYS
        ],
        mismatched=[
            key
            for key, tensor in expected.items()
            if key in loaded and loaded[key].shape != tensor.shape
        ],
    )


def validate_state_dict(
    model: nn.Module,
    checkpoint: Checkpoint,
    source: object,
    remedy: str = 'Use the config that it was trained with.',
) -> None:
    """Raise `InputError` unless `checkpoint` has exactly the tensors of `model`.

    Args:
        source: The checkpoint's name in the error message.
        remedy: The sentence that follows the cause in the error message.
    """
    expected, loaded = unwrap_model(model).state_dict(), get_state_dict(checkpoint)
    diff = compare_state_dicts(expected, loaded)
    if not any(diff):
        return
    differences = {
        'missing keys': diff.missing,
        'unexpected keys': diff.unexpected,
        'shape mismatches': [
            f'{key} (expected {list(expected[key].shape)}, '
            f'got {list(loaded[key].shape)})'
            for key in diff.mismatched
        ],
    }
    details = ''.join(
        f'\n  {category}: {format_truncated_list(keys)}'
        for category, keys in differences.items()
        if keys
    )
    raise InputError(f'{source} does not match the model. {remedy}{details}')


def find_geometry_changes(model: nn.Module, checkpoint: Checkpoint) -> list[str]:
    """Return the modules whose stride, dilation or gate site differs in `checkpoint`.

    An upstream checkpoint stores no geometry, and so has no changes.
    """
    expected = get_model_geometry(model)
    stored = get_plugin_metadata(checkpoint).get('geometry', expected)
    return [
        name for name in stored | expected if stored.get(name) != expected.get(name)
    ]


def validate_geometry(model: nn.Module, checkpoint: Checkpoint, source: object) -> None:
    """Raise `InputError` if `find_geometry_changes` reports any module."""
    if module_names := find_geometry_changes(model, checkpoint):
        raise InputError(
            f'{source} was trained with different strides, dilations or gate sites in '
            f'{format_truncated_list(module_names)}. Use the config that it was '
            'trained with, or disable this check with '
            'default_hooks.checkpoint_guard.check_geometry=False.'
        )
