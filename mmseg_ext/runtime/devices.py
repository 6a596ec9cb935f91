"""Select and describe the device for inference."""

import torch

from ..errors import InputError


def resolve_device(device: str | torch.device | None) -> str:
    """Return the name of `device`, which must exist. None prefers a GPU."""
    name = str(device or ('cuda' if torch.cuda.is_available() else 'cpu'))
    try:
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"device must be available on this machine, got '{name}'. Use 'cpu'."
        ) from error
    return name


def describe_device(device: str) -> str:
    """Return the model name of a GPU, or the thread count of the CPU."""
    if device.startswith('cuda'):
        return torch.cuda.get_device_name(device)
    return f'{torch.get_num_threads()} threads'
