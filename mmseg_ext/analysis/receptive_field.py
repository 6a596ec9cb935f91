"""Compute theoretical receptive fields, by equation 4 of the C-ENet paper."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from ..compat.dispatch import TorchDispatchMode
from ..compat.pytree import flatten_tensors

aten = torch.ops.aten
_PROBE_SIZE = (64, 64)


class LayerField(TypedDict):
    """The receptive field of one convolution's output, in input pixels."""

    layer: str
    height: int
    width: int


class _AxisField(NamedTuple):
    """A receptive field along one axis, in input pixels."""

    size: int = 1
    cumulative_stride: int = 1

    def apply_kernel(
        self, kernel_size: int, stride: int, dilation: int
    ) -> '_AxisField':
        growth = (kernel_size - 1) * dilation * self.cumulative_stride
        return _AxisField(self.size + growth, self.cumulative_stride * stride)


def _get_kernel_geometry(
    operator: object, args: Sequence[Any]
) -> tuple[Sequence[int], ...] | None:
    """Return the kernel size, stride and dilation, if `operator` enlarges the field."""
    if operator is aten.convolution:
        _, weight, _, stride, _, dilation, is_transposed, *_ = args
        return None if is_transposed else (weight.shape[2:], stride, dilation)
    if operator in (aten.max_pool2d_with_indices, aten.avg_pool2d):
        kernel_size, stride = args[1], args[2] if len(args) > 2 else ()
        return kernel_size, stride or kernel_size, (1,)
    return None


class _FieldTracer(TorchDispatchMode):
    """Propagates the field along `axis` to every tensor that derives from `image`."""

    def __init__(self, image: Tensor, axis: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.axis = axis
        self.fields = WeakTensorKeyDictionary({image: _AxisField()})

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        fields = [self.fields[x] for x in flatten_tensors(args) if x in self.fields]
        if fields:
            field = max(fields)
            if geometry := _get_kernel_geometry(func.overloadpacket, args):
                field = field.apply_kernel(
                    *(values[self.axis % len(values)] for values in geometry)
                )
            for output in flatten_tensors(result):
                self.fields[output] = field
        return result


def _trace_field_sizes(
    run_model: Callable[[Tensor], object], in_channels: int
) -> list[list[int]]:
    """Return the field heights, then the widths, of the outputs of `run_model`."""
    sizes = []
    for axis in (0, 1):
        image = torch.zeros(1, in_channels, *_PROBE_SIZE)
        with torch.no_grad(), _FieldTracer(image, axis) as tracer:
            outputs = flatten_tensors(run_model(image))
        sizes.append([tracer.fields.get(x, _AxisField()).size for x in outputs])
    return sizes


def compute_receptive_field(
    model: Callable[[Tensor], object], in_channels: int = 3
) -> tuple[int, int]:
    """Return the field's height and width in pixels, along the longest path.

    As in the paper, upsampling and global pooling change neither the field nor the
    cumulative stride. `model` must be in eval mode.
    """
    heights, widths = _trace_field_sizes(model, in_channels)
    return max(heights), max(widths)


def compute_layer_fields(
    model: nn.Module, run_model: Callable[[Tensor], object], in_channels: int = 3
) -> list[LayerField]:
    """Return the field of each convolution of `model`, as `run_model` calls them."""
    names: list[str] = []
    outputs: list[Tensor] = []

    def record_output(name: str, conv: nn.Module, inputs: object, x: Tensor) -> None:
        names.append(name)
        # A later operation may modify `x` in place.
        outputs.append(x.clone())

    def collect_outputs(image: Tensor) -> list[Tensor]:
        names.clear()
        outputs.clear()
        run_model(image)
        return outputs

    with ExitStack() as hooks:
        for name, conv in model.named_modules():
            if isinstance(conv, nn.Conv2d | nn.ConvTranspose2d):
                hook = partial(record_output, name)
                hooks.enter_context(conv.register_forward_hook(hook))
        heights, widths = _trace_field_sizes(collect_outputs, in_channels)
    return [
        LayerField(layer=name, height=height, width=width)
        for name, height, width in zip(names, heights, widths, strict=True)
    ]
