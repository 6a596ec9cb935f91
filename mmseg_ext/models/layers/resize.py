import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _reduce_gradient_axis(
    gradient: Tensor, dim: int, input_length: int, align_corners: bool
) -> Tensor:
    """Apply the transpose of a linear resize along `dim`, as a gather."""
    output_length = gradient.shape[dim]
    if output_length == input_length:
        return gradient
    offset, ratio = 0.5, output_length / input_length
    if align_corners:
        offset, ratio = 0, (output_length - 1) / max(input_length - 1, 1)
    inputs = torch.arange(input_length, device=gradient.device)[:, None]
    first_outputs = ((inputs - 1 + offset) * ratio - offset).floor().long() + 1
    outputs = first_outputs + torch.arange(math.ceil(2 * ratio), device=inputs.device)
    positions = ((outputs + offset) / ratio - offset).clamp(0, input_length - 1)
    weights = (1 - (positions - inputs).abs()).relu()
    weights = weights * ((outputs >= 0) & (outputs < output_length))
    taps = gradient[(slice(None),) * dim + (outputs.clamp(0, output_length - 1),)]
    weights = weights.view(*weights.shape, *[1] * (gradient.ndim - dim - 1))
    return (taps * weights).sum(dim + 1).to(gradient.dtype)


class _GatheringUpsample(torch.autograd.Function):
    """A bilinear upsample whose backward pass gathers. PyTorch's uses atomic adds."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, size: tuple[int, ...], align_corners: bool
    ) -> Tensor:
        ctx.input_size, ctx.align_corners = x.shape[2:], align_corners
        return F.interpolate(x, size, mode='bilinear', align_corners=align_corners)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        gradient = gradient.permute(0, 2, 3, 1)
        for dim, length in enumerate(ctx.input_size, 1):
            gradient = _reduce_gradient_axis(gradient, dim, length, ctx.align_corners)
        return gradient.permute(0, 3, 1, 2), None, None


def should_gather_gradient(x: Tensor) -> bool:
    return x.is_cuda and x.requires_grad and torch.compiler.is_compiling()


def resize_to(x: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    """Resize (N, C, H, W) `x` bilinearly. Return `x` itself if it has that `size`."""
    if tuple(x.shape[-2:]) == tuple(size):
        return x
    # CUDA's autocast would resize in float32, and so widen every later map.
    with torch.autocast(x.device.type, enabled=False):
        if (
            should_gather_gradient(x)
            and size[0] >= x.shape[2]
            and size[1] >= x.shape[3]
        ):
            output: Tensor = _GatheringUpsample.apply(x, tuple(size), align_corners)
            return output
        return F.interpolate(
            x, tuple(size), mode='bilinear', align_corners=align_corners
        )


def compute_resized_mean(x: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    """Return the (N, C, 1, 1) mean of `resize_to(x, size)`, without resizing `x`."""

    def compute_mean_weights(before: int, after: int) -> Tensor:
        pixels = torch.eye(before, device=x.device, dtype=x.dtype)[None, ..., None]
        return resize_to(pixels, (after, 1), align_corners).mean(dim=(0, 2, 3))

    weights = torch.outer(*map(compute_mean_weights, x.shape[-2:], size))
    return (x * weights).sum(dim=(2, 3), keepdim=True)
