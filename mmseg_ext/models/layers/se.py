import torch.nn.functional as F
from torch import Tensor, nn

from .mean import compute_mean


class SE(nn.Module):
    """Squeeze and excitation. C-ENet's CAM (equation 5) is this with reduction 2."""

    def __init__(self, channels: int, reduction: int = 16, min_hidden: int = 1) -> None:
        super().__init__()
        hidden = max(channels // reduction, min_hidden)
        self.squeeze = nn.Linear(channels, hidden)
        self.excite = nn.Linear(hidden, channels)

    def compute_factors(self, x: Tensor) -> Tensor:
        """Return one factor per channel, as (N, C, 1, 1)."""
        hidden = F.relu(self.squeeze(compute_mean(x, 2, 3).flatten(1)))
        output: Tensor = self.excite(hidden).sigmoid()[..., None, None]
        return output

    def forward(self, x: Tensor) -> Tensor:
        return x * self.compute_factors(x)
