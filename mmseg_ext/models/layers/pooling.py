"""ENet's 2x2 max-pool and its inverse. Odd sizes round up."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pad_to_even(x: Tensor, value: float = 0) -> Tensor:
    """Add a row and column where a stride of 2 would drop the last one."""
    height, width = x.shape[-2:]
    return F.pad(x, (0, width % 2, 0, height % 2), value=value)


def max_pool(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 2, ceil_mode=True)


def max_unpool(x: Tensor, pool_input: Tensor) -> Tensor:
    """Put each value of `x` where `max_pool(pool_input)` found its maximum.

    Taking the pool's input, and not its indices, lets a backbone return feature
    maps alone. This is a scatter because `F.max_unpool2d` has no ONNX export.
    """
    if torch.compiler.is_exporting():
        return _unpool_by_selection(x, pool_input)
    _, indices = F.max_pool2d(
        pool_input.detach(), 2, ceil_mode=True, return_indices=True
    )
    batch, channels, height, width = pool_input.shape
    # With channels innermost, channels-last tensors are never copied.
    values, indices = (t.flatten(2).transpose(1, 2) for t in (x, indices))
    unpooled = x.new_zeros(batch, height * width, channels).scatter_(1, indices, values)
    return unpooled.view(batch, height, width, channels).permute(0, 3, 1, 2)


def _unpool_by_selection(x: Tensor, pool_input: Tensor) -> Tensor:
    """Unpool without indices, in operators that fuse and export to ONNX."""
    batch, channels, rows, columns = x.shape
    cells = pad_to_even(pool_input, torch.finfo(pool_input.dtype).min)
    cells = cells.permute(0, 2, 3, 1).reshape(batch, rows, 2, columns, 2, channels)
    a, b, c, d = (cells[:, :, i, :, j] for i in (0, 1) for j in (0, 1))
    maximum = torch.maximum(torch.maximum(a, b), torch.maximum(c, d))
    past_a, past_b, past_c = ((cell < maximum).float() for cell in (a, b, c))
    first = past_a * (1 + past_b * (1 + past_c))
    corners = torch.arange(4.0, device=x.device).view(2, 1, 2, 1)
    values = x.permute(0, 2, 3, 1)[:, :, None, :, None]
    unpooled = values * (first[:, :, None, :, None] == corners).to(x.dtype)
    unpooled = unpooled.reshape(batch, 2 * rows, 2 * columns, channels).permute(
        0, 3, 1, 2
    )
    return unpooled.narrow(2, 0, pool_input.shape[2]).narrow(3, 0, pool_input.shape[3])
