"""Address the feature maps inside a model by name.

'backbone.layer3' is a module's output, and 'decode_head.decoder:input' its first
input. 'neck:2' is one item of an output that is a tuple or a list.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, TypeGuard

from torch import Tensor, nn

from ...errors import InputError, suggest_closest_match


class Feature(NamedTuple):
    channel_count: int
    #: The index among all features, in execution order.
    execution_index: int


def _is_feature_map(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and value.ndim == 4


def find_features(
    model: nn.Module, run_model: Callable[[], object]
) -> dict[str, Feature]:
    """Return each (N, C, H, W) map that `run_model` computes exactly once, by name."""
    records: list[tuple[str, int]] = []

    def record_feature(name: str, value: object) -> None:
        if _is_feature_map(value):
            records.append((name, value.shape[1]))

    def record_input(name: str, module: nn.Module, inputs: Sequence[object]) -> None:
        if inputs:
            record_feature(f'{name}:input', inputs[0])

    def record_output(
        name: str, module: nn.Module, inputs: Sequence[object], output: object
    ) -> None:
        record_feature(name, output)
        if isinstance(output, tuple | list):
            for index, item in enumerate(output):
                record_feature(f'{name}:{index}', item)

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(
                module.register_forward_pre_hook(partial(record_input, name))
            )
            hooks.enter_context(
                module.register_forward_hook(partial(record_output, name))
            )
        run_model()
    call_counts = Counter(name for name, _ in records)
    return {
        name: Feature(channel_count, index)
        for index, (name, channel_count) in enumerate(records)
        if call_counts[name] == 1
    }


def _get_parent_name(feature_name: str) -> str:
    return feature_name.partition(':')[0].rpartition('.')[0]


def require_feature(name: str, features: Mapping[str, Feature]) -> Feature:
    """Return `features[name]`, or raise an `InputError` that lists valid names."""
    if name in features:
        return features[name]
    # A deep model has about a thousand, so list top-level features and siblings only.
    candidates = [
        f'{candidate} ({feature.channel_count})'
        for candidate, feature in features.items()
        if candidate.count('.') <= 1
        or _get_parent_name(candidate) == _get_parent_name(name)
    ]
    raise InputError(
        f"The model has no feature '{name}' for a gate."
        f'{suggest_closest_match(name, features)} '
        f'Valid names, with their channel counts, are: {", ".join(candidates)}. Their '
        'submodules are valid too, if they run once and return an (N, C, H, W) map.'
    )


class FeatureHook:
    """A forward hook that replaces the feature `name` by `transform(name, feature)`."""

    def __init__(self, name: str, transform: Callable[[str, Tensor], Tensor]) -> None:
        self.name = name
        self.transform = transform
        self.module_name, _, selector = name.partition(':')
        self.is_input = selector == 'input'
        self.index = 0 if self.is_input else int(selector) if selector else None

    def attach_to(self, model: nn.Module) -> None:
        module = model.get_submodule(self.module_name)
        if self.is_input:
            module.register_forward_pre_hook(self)
        else:
            module.register_forward_hook(self)

    def __call__(self, module: nn.Module, *hook_arguments: object) -> object:
        # A pre-hook's last argument is the inputs, and a forward hook's the output.
        value = hook_arguments[-1]
        if self.index is None and _is_feature_map(value):
            return self.transform(self.name, value)
        if self.index is not None and isinstance(value, tuple | list):
            items = list(value)
            items[self.index] = self.transform(self.name, items[self.index])
            return type(value)(items)
        raise InputError(
            f"The feature '{self.name}' must have the same structure in training and "
            f'in evaluation, got {type(value).__name__}. Name one of its submodules.'
        )
