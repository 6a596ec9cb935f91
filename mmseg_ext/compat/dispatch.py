"""PyTorch's base class for operator interception, which has no public module."""

from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ['TorchDispatchMode']
