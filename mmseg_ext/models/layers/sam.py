import torch.nn.functional as F
from torch import Tensor, nn

from .mean import compute_mean


class SAM(nn.Module):
    """C-ENet's spatial attention module (equations 7 and 8)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 1, 3, padding=1)
        self.conv2 = nn.Conv2d(1, 1, 3, padding=1)
        #: A forward hook on it receives the factors.
        self.factor_output = nn.Identity()
        # A ReLU on one channel can be dead from the first step, and would then
        # block the gradient of earlier layers. These values start the factors near 1.
        for conv in (self.conv1, self.conv2):
            nn.init.normal_(conv.weight, std=0.01)
            assert conv.bias is not None
            nn.init.ones_(conv.bias)

    def compute_factors(self, x: Tensor) -> Tensor:
        """Return one factor per position, as (N, 1, H, W)."""
        hidden = F.relu(self.conv1(compute_mean(x, 1)))
        factors: Tensor = self.factor_output(F.relu(self.conv2(hidden)))
        return factors

    def forward(self, x: Tensor) -> Tensor:
        return x * self.compute_factors(x)
