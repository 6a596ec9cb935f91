import torch
from torch import Tensor, nn

from .mean import compute_mean


class CBAM(nn.Module):
    """Channel attention, then spatial attention (Woo et al., 2018)."""

    def __init__(
        self,
        channels: int,
        reduction: int = 16,
        min_hidden: int = 8,
        kernel_size: int = 7,
    ) -> None:
        super().__init__()
        hidden = max(channels // reduction, min_hidden)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )
        self.conv = nn.Conv2d(2, 1, kernel_size, padding=kernel_size // 2)
        #: A forward hook on it receives the spatial factors.
        self.factor_output = nn.Identity()

    def compute_channel_factors(self, x: Tensor) -> Tensor:
        """Return one factor per channel, as (N, C, 1, 1)."""
        pooled = torch.stack([compute_mean(x, 2, 3).flatten(1), x.amax(dim=(2, 3))])
        output: Tensor = self.mlp(pooled).sum(dim=0).sigmoid()[..., None, None]
        return output

    def compute_spatial_factors(self, x: Tensor) -> Tensor:
        """Return one factor per position, as (N, 1, H, W)."""
        pooled = torch.stack([compute_mean(x, 1)[:, 0], x.amax(dim=1)], dim=1)
        factors: Tensor = self.factor_output(self.conv(pooled).sigmoid())
        return factors

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.compute_channel_factors(x)
        return x * self.compute_spatial_factors(x)
