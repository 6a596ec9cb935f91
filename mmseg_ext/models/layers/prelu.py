from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _BranchFreePReLU(torch.autograd.Function):
    """PReLU on (rows, columns), with a slope for each column."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(x, slopes)
        return F.prelu(x, slopes.to(x.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = ctx.saved_tensors
        grad = grad.contiguous()
        positive_grad = torch.ops.aten.threshold_backward(grad, x, 0)
        negative_grad = grad - positive_grad
        grad_x = positive_grad.addcmul_(negative_grad, slopes.to(x.dtype))
        return grad_x, negative_grad.mul_(x).sum(dim=0).to(slopes.dtype)


class PReLU2d(nn.PReLU):
    """`nn.PReLU` on feature maps, which trains faster on the CPU.

    PyTorch's backward pass branches on every element. Its kernels also run over the
    channels of one pixel at a time, and 16 are too few for vector instructions.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (input.is_cpu and input.requires_grad):
            return super().forward(input)
        batch, channels, height, width = input.shape
        if input.is_contiguous():
            slopes = self.weight.expand(channels).repeat_interleave(height * width)
            flat: Tensor = _BranchFreePReLU.apply(input.flatten(1), slopes)
            return flat.view_as(input)
        rows = input.permute(0, 2, 3, 1).reshape(batch * height, width * channels)
        slopes = self.weight.expand(width, channels).flatten()
        output: Tensor = _BranchFreePReLU.apply(rows, slopes)
        return output.view(batch, height, width, channels).permute(0, 3, 1, 2)
