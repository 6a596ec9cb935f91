"""Copy tensors to a device without blocking the host."""

import torch
from torch import Tensor


def pin_for_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` in memory from which a copy to `device` is asynchronous."""
    return tensor.pin_memory() if tensor.is_cpu and device.type == 'cuda' else tensor


def move_to_device[T](value: T, device: torch.device) -> T:
    """Move every tensor in `value`, which may nest dicts and lists, to `device`."""
    moved: object = value
    if isinstance(value, Tensor):
        moved = pin_for_device(value, device).to(device, non_blocking=True)
    elif isinstance(value, dict):
        moved = {key: move_to_device(item, device) for key, item in value.items()}
    elif isinstance(value, list):
        moved = [move_to_device(item, device) for item in value]
    return moved  # type: ignore[return-value]
