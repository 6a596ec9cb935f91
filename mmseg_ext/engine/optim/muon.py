"""Muon (Jordan et al., 2024), with AdamW's step size (Liu et al., 2025).

PyTorch's takes no conv. timm's takes one weight at a time, which for C-ENet adds
about a sixth to a CPU's training step.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from mmseg.registry import OPTIMIZERS
from torch import Tensor
from torch.optim.optimizer import ParamsT

from ...runtime.precision import has_fast_bfloat16
from ...runtime.streams import run_concurrently

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATION_COUNT = 5
# The root mean square of a typical AdamW update.
_UPDATE_RMS = 0.2


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix in a stack close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if x.is_cuda and has_fast_bfloat16('cuda'):
        x = x.bfloat16()
    for _ in range(_ITERATION_COUNT):
        gram = x @ x.mT
        x = torch.baddbmm(x, gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    output: Tensor = x.to(matrices.dtype)
    return output


def _mixes_channels(weight: Tensor) -> bool:
    """Return False for biases, norms, depthwise convs and the stem conv."""
    return weight.ndim > 1 and min(weight.shape[:2]) > 3


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for the weights that mix channels, and AdamW for the rest.

    Both use `lr` and `weight_decay`. It takes the other arguments of `AdamW`.
    """

    def __init__(self, params: ParamsT, momentum: float = 0.95, **kwargs: Any) -> None:
        super().__init__(params, **kwargs)
        self.momentum = momentum
        # A fused AdamW would take scaled gradients from AMP, and Muon cannot.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        by_shape = defaultdict(list)
        for group in self.param_groups:
            for weight in group['params']:
                if weight.grad is not None and _mixes_channels(weight):
                    by_shape[weight.shape].append((weight, weight.grad, group))
                    weight.grad = None
        super().step()
        run_concurrently(
            [functools.partial(self._update_weights, b) for b in by_shape.values()],
            self.param_groups[0]['params'][0].device,
        )
        return loss

    def _update_weights(
        self, bucket: list[tuple[Tensor, Tensor, dict[str, Any]]]
    ) -> None:
        """Update weights of one shape, each given with its gradient and its group."""
        directions = []
        for weight, grad, _ in bucket:
            weight.grad, state = grad, self.state[weight]
            if not state:
                # AdamW expects a step in every state that it loads.
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
            average = state['exp_avg'].lerp_(grad, 1 - self.momentum)
            directions.append(grad.lerp(average, self.momentum).flatten(1))
        updates = orthogonalize_matrices(torch.stack(directions))
        scale = _UPDATE_RMS * max(updates.shape[1:]) ** 0.5
        for (weight, _, group), update in zip(bucket, updates, strict=True):
            lr, update = group['lr'], update.reshape_as(weight)
            if isinstance(lr, Tensor):
                step = update.add(weight, alpha=group['weight_decay'] / scale)
                weight.addcmul_(step, lr, value=-scale)
            else:
                weight.mul_(1 - lr * group['weight_decay'])
                weight.add_(update, alpha=-scale * lr)
