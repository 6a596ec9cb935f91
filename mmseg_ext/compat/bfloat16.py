"""Work around PyTorch's limitations in bfloat16 on a CPU."""

import functools

import torch
from torch import Tensor, nn


def has_cpu_bfloat16_instructions() -> bool:
    """Return whether the CPU supports AVX-512 BF16, which has no public query."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def _run_conv_in_float32(conv: nn.Conv2d, x: Tensor) -> Tensor:
    with torch.autocast('cpu', enabled=False):
        return type(conv).forward(conv, x.float()).to(x.dtype)


def keep_grouped_convs_in_float32(model: nn.Module) -> None:
    """Exempt the grouped convolutions of `model` from CPU autocast, permanently.

    oneDNN's bfloat16 weight gradient is incorrect for some dilated depthwise
    convolutions, which makes MobileNetV3 diverge. Float32 results are unaffected.
    """
    for conv in model.modules():
        if isinstance(conv, nn.Conv2d) and conv.groups > 1:
            forward = functools.partial(_run_conv_in_float32, conv)
            vars(conv).setdefault('forward', forward)
