"""Convert the upstream exceptions that an invalid config causes to `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..compat.tracebacks import (
    find_build_call,
    get_raising_function,
    is_unpacking_call_error,
)
from ..errors import InputError
from .signatures import list_parameters

#: These modules call constructors with the unchanged keys of a config section.
_BUILDER_MODULES = ('mmengine.registry.', 'mmengine.runner.runner.')
#: The message for each pair of exception type and raising function.
_MESSAGES: dict[tuple[type[Exception], str], str] = {
    (ValueError, 'torch.nn.functional._verify_batch_size'): (
        'Batch normalization requires more than one value per channel, and got one, '
        'as after global pooling. Set train_dataloader.batch_size to 2 or more.'
    ),
    (IndexError, 'mmseg.models.losses.cross_entropy_loss.cross_entropy'): (
        "MMSeg's CrossEntropyLoss does not support class_weight with ignored pixels. "
        "Set loss_decode.type='WeightedCrossEntropyLoss'."
    ),
}


@contextmanager
def convert_config_errors() -> Iterator[None]:
    """Raise `InputError` for an exception that a config, and not a defect, caused."""
    try:
        yield
    except (IndexError, KeyError, TypeError, ValueError) as error:
        if message := _describe_config_error(error):
            raise InputError(message) from error
        raise


def _describe_config_error(error: Exception) -> str | None:
    call = find_build_call(error)
    if isinstance(error, KeyError) and call and call.component is None:
        return (
            f'{call.type_name} is not in the {call.registry_name} registry. Check its '
            'spelling, and custom_imports.'
        )
    if isinstance(error, TypeError) and _has_invalid_section_keys(error):
        return f"{error}. Check that component's keys in the config."
    return _MESSAGES.get((type(error), get_raising_function(error)))


def _has_invalid_section_keys(error: TypeError) -> bool:
    """Return whether a constructor rejected the keys of a config section."""
    if not is_unpacking_call_error(error):
        return False
    if get_raising_function(error).startswith(_BUILDER_MODULES):
        return True
    # The component forwarded the section's keys to another constructor.
    call = find_build_call(error)
    if call is None or call.component is None:
        return False
    parameters = list_parameters(call.component)
    required = {
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind is not parameter.VAR_POSITIONAL
    }
    return not required <= call.argument_names <= parameters.keys()
