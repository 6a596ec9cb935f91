"""Detect hardware support for bfloat16."""

import torch

from ..compat.bfloat16 import has_cpu_bfloat16_instructions


def has_fast_bfloat16(device: str) -> bool:
    """Return whether `device` has native bfloat16. Emulation is slower than float32."""
    if device == 'cuda':
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == 'cpu' and has_cpu_bfloat16_instructions()
