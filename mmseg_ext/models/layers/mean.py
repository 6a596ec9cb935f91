import torch
from torch import Tensor


def compute_mean(x: Tensor, *dims: int) -> Tensor:
    """Return `x.mean(dims, keepdim=True)`, with a gradient in the map's memory format.

    PyTorch's is never channels-last, and the layers before it then pay to transpose.
    """
    if x.is_contiguous() or not x.is_contiguous(memory_format=torch.channels_last):
        return x.mean(dims, keepdim=True)
    order = (0, 2, 3, 1)
    moved = [order.index(dim) for dim in dims]
    return x.permute(order).mean(moved, keepdim=True).permute(0, 3, 1, 2)
