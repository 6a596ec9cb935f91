"""Fold batch norms into the preceding convolutions, in any model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, cast

from mmcv.cnn import Conv2d, ConvTranspose2d
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..compat.inference_modules import has_input_hooks, has_output_hooks, is_batch_norm
from ..compat.pytree import flatten_tensors

# Inductor's folding uses the wrong channel axis of a transposed convolution.
_CONV_TYPES = (nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d, Conv2d, ConvTranspose2d)


class _ConsumerRecorder(TorchFunctionMode):
    """Records, for each tensor, the calls that compute another tensor from it."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[Tensor, list[tuple[object, Sequence[object]]]]
        self.calls = defaultdict(list)

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        result = function(*args, **kwargs or {})
        if flatten_tensors(result):
            for tensor in flatten_tensors((args, kwargs)):
                self.calls[tensor].append((function, args))
        return result


def fold_batch_norms(model: nn.Module, run_forward: Callable[[], object]) -> int:
    """Fold each batch norm that is the only consumer of a convolution's output.

    Args:
        model: A model in eval mode, which is modified in place.
        run_forward: Runs one forward pass of `model`.

    Returns:
        The number of folded batch norms.
    """
    replacements: dict[nn.Module, nn.Module] = {}
    for conv, norm in _find_conv_norm_pairs(model, run_forward):
        replacement = _get_norm_replacement(norm)
        if replacement is not None and not (conv.transposed and conv.groups > 1):
            _fuse_parameters(conv, norm)
            replacements[norm] = replacement
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if child in replacements:
                setattr(parent, name, replacements[child])
    return len(replacements)


def _find_conv_norm_pairs(
    model: nn.Module, run_forward: Callable[[], object]
) -> Iterator[tuple[nn.Conv2d, nn.BatchNorm2d]]:
    outputs: dict[nn.Module, Tensor] = {}
    call_counts: Counter[nn.Module] = Counter()
    norms_by_mean: dict[object, nn.Module] = {}

    def record_output(module: nn.Module, inputs: object, output: Tensor) -> None:
        call_counts[module] += 1
        outputs[module] = output

    with ExitStack() as stack, _ConsumerRecorder() as consumers:
        for module in model.modules():
            is_norm = is_batch_norm(module)
            # A hook, such as a height gate's, must receive unchanged values.
            if has_output_hooks(module) or (is_norm and has_input_hooks(module)):
                continue
            if is_norm:
                norms_by_mean[module.running_mean] = module
            if is_norm or type(module) in _CONV_TYPES:
                stack.enter_context(module.register_forward_hook(record_output))
        run_forward()

    for conv, output in outputs.items():
        calls = consumers.calls[output]
        if type(conv) in _CONV_TYPES and call_counts[conv] == 1 == len(calls):
            function, args = calls[0]
            if function is nn.functional.batch_norm:
                norm = norms_by_mean.get(args[1])
                if norm is not None and call_counts[norm] == 1:
                    yield cast(nn.Conv2d, conv), cast(nn.BatchNorm2d, norm)


def _get_norm_replacement(norm: nn.BatchNorm2d) -> nn.Module | None:
    """Return the operation that remains after folding `norm`, or None if unknown."""
    if norm.running_mean is None:
        return None
    if type(norm).forward is nn.BatchNorm2d.forward:
        return nn.Identity()
    if type(norm).__module__.startswith('timm.'):
        return cast(nn.Module, norm.act)
    return None


def _fuse_parameters(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
    assert norm.running_mean is not None and norm.running_var is not None
    conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
        conv.weight,
        conv.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
        conv.transposed,
    )
