"""Derive and set random seeds."""

import random

import numpy as np
import torch


def derive_seed(*keys: int) -> int:
    """Hash the non-negative `keys` into a 32-bit seed."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def seed_host(seed: int) -> None:
    """Seed the global CPU generators of Python, NumPy and PyTorch."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
