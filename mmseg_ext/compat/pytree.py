"""PyTorch's traversal of nested containers, which has no public module."""

from collections.abc import Callable

from torch import Tensor
from torch.utils import _pytree


def flatten_tensors(tree: object) -> list[Tensor]:
    """Return the tensors in nested dicts, lists and tuples, in order."""
    return [leaf for leaf in _pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def map_tensors[T](function: Callable[[Tensor], Tensor], tree: T) -> T:
    """Return a copy of `tree` with `function` applied to each tensor."""
    mapped: T = _pytree.tree_map_only(Tensor, function, tree)
    return mapped
