"""Adapt a checkpoint to a model that it matches only partially."""

from logging import Logger

from torch import nn

from ..compat.normalization import NORMALIZATION_KEYS
from ..errors import InputError, format_truncated_list
from ..models.introspection import is_classifier
from ..models.layers import HeightGate
from .format import Checkpoint, get_state_dict
from .validation import compare_state_dicts

_MAX_LISTED_KEYS = 12


def prepare_fine_tuning(
    model: nn.Module,
    checkpoint: Checkpoint,
    source: object,
    logger: Logger,
    *,
    reset_classifier: bool,
) -> None:
    """Make the state dict of `checkpoint` match `model`, and log the differences.

    A missing or mismatched tensor is replaced by the current value in `model`.

    Args:
        source: The checkpoint's name in messages.
        reset_classifier: Discard the classifier even if its shape matches, because it
            predicts other classes.
    """
    expected, loaded = model.state_dict(), get_state_dict(checkpoint)
    if loaded.keys().isdisjoint(expected):
        raise InputError(
            f'{source} has no key in common with the model. Set load_from to a '
            'checkpoint of the same architecture.'
        )
    expected |= {key: loaded[key] for key in NORMALIZATION_KEYS if key in loaded}
    diff = compare_state_dicts(expected, loaded)
    incompatible_keys = {*diff.missing, *diff.mismatched}
    reset_tensors = {
        key: tensor
        for key, tensor in expected.items()
        if key in incompatible_keys or (reset_classifier and is_classifier(key))
    }
    # With any key absent, MMEngine would log the differences again, in full.
    checkpoint['state_dict'] = {
        key: reset_tensors[key] if key in reset_tensors else loaded[key]
        for key in expected
    }
    _log_new_gates(model, diff.missing, logger)
    loaded_count = len(expected) - len(reset_tensors)
    logger.info(f'{source} provides {loaded_count} of the {len(expected)} tensors')
    for category, keys in (
        ('Not loaded, so trained from scratch', list(reset_tensors)),
        ('Not in the model', diff.unexpected),
    ):
        if keys:
            logger.warning(
                f'{category}: {format_truncated_list(keys, _MAX_LISTED_KEYS)}'
            )


def _log_new_gates(model: nn.Module, missing_keys: list[str], logger: Logger) -> None:
    new_gates = [
        module
        for name, module in model.named_modules()
        if isinstance(module, HeightGate) and f'{name}.gain' in missing_keys
    ]
    if any(not gate.identity_init for gate in new_gates):
        logger.warning(
            'The gates are new, and initially scale the loaded features by about 0.5. '
            "To preserve the model's output, set model.gate_cfg.identity_init=True."
        )
    elif new_gates:
        logger.info("The gates are new, and initially preserve the model's output")
