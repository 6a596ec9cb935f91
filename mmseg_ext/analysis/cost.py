"""Count the parameters and the operations of a model."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def count_parameters(model: nn.Module) -> int:
    """Return the number of parameter elements in `model`, including frozen ones."""
    return sum(parameter.numel() for parameter in model.parameters())


def count_macs(model: nn.Module, size: tuple[int, ...]) -> int:
    """Count the multiply-accumulates for one RGB image of `size`, as (height, width).

    Only convolutions and matrix products are counted.
    """
    device = next(model.parameters()).device
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, *size, device=device))
    return int(counter.get_total_flops()) // 2
