"""`min` and `max` that stay symbolic during an export, typed as the ints they mimic."""

from collections.abc import Callable
from typing import cast

import torch

sym_min = cast(Callable[[int, int], int], torch.sym_min)
sym_max = cast(Callable[[int, int], int], torch.sym_max)
