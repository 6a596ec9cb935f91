"""HANet's height-driven attention (Choi, Kim and Choo, 2020)."""

import math

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from torch import Tensor, nn

from ...errors import InputError
from .conv import LayerConfig, init_kaiming_fan_in
from .mean import compute_mean

_MAX_JITTER_FRACTION = 1 / 8
_SYNC_NORM = dict(type='SyncBN')


def create_position_table(rows: int, channels: int, released: bool = False) -> Tensor:
    """Return sines and cosines for each coarse row, and one more row for padding.

    The authors' released code changes the base for wide gates, and adds 1.
    """
    base = 10 if released and channels > 50 else 100
    channel = torch.arange(channels, dtype=torch.float64)
    angles = torch.arange(rows + 1)[:, None] / base ** (2 * (channel // 2) / channels)
    table = torch.where(channel % 2 == 0, angles.sin(), angles.cos())
    return (table + int(released)).float()


class HeightGate(nn.Module):
    """Scales each channel of a target map by a factor that depends on the row.

    Args:
        reduction: The first conv has ceil(source_channels / reduction) channels.
        rows: The number of coarse rows.
        pooling: 'mean' or 'max'.
        jitter: The standard deviation of the positions' noise in training.
        released_table: Use the table of the authors' code, and not the paper's.
        identity_init: Start with factors of exactly 1, so that a trained model's
            output is unchanged. The factors then range over 0 to 2, not 0 to 1.
    """

    table: Tensor
    gain: Tensor

    def __init__(
        self,
        source_channels: int,
        target_channels: int,
        reduction: int = 32,
        rows: int = 16,
        pooling: str = 'mean',
        dropout: float = 0.1,
        jitter: float = 0.5,
        released_table: bool = False,
        identity_init: bool = False,
        norm_cfg: LayerConfig = _SYNC_NORM,
    ) -> None:
        super().__init__()
        if pooling not in ('mean', 'max'):
            raise InputError(f"pooling must be 'mean' or 'max', got {pooling!r}.")
        self.rows = rows
        self.pooling = pooling
        self.jitter = jitter
        self.identity_init = identity_init
        if norm_cfg['type'] == 'BN':
            norm_cfg = dict(norm_cfg, type='BN1d')
        width = math.ceil(source_channels / reduction)
        self.dropout = nn.Dropout1d(dropout)
        self.conv1 = nn.Conv1d(source_channels, width, 1, bias=False)
        _, self.norm1 = build_norm_layer(norm_cfg, width)
        self.conv2 = nn.Conv1d(width, 2 * width, 3, padding=1)
        _, self.norm2 = build_norm_layer(norm_cfg, 2 * width)
        self.conv3 = nn.Conv1d(2 * width, target_channels, 3, padding=1)
        #: A forward hook on it receives the factors.
        self.factor_output = nn.Identity()
        # Saved with the weights, which mean something else under other values.
        self.register_buffer(
            'table', create_position_table(rows, width, released_table)
        )
        self.register_buffer('gain', torch.tensor(2.0 if identity_init else 1.0))
        init_kaiming_fan_in(self)
        if identity_init:
            nn.init.zeros_(self.conv3.weight)

    def _pool_rows(self, source: Tensor) -> Tensor:
        # Columns first: the same values as one 2-D pooling, and much faster.
        if self.pooling == 'max':
            return F.adaptive_max_pool1d(source.amax(dim=3), self.rows)
        return F.adaptive_avg_pool1d(compute_mean(source, 3)[..., 0], self.rows)

    def jitter_positions(self, positions: Tensor) -> Tensor:
        noise = torch.randn(positions.shape, device=positions.device) * self.jitter
        limit = int(self.rows * _MAX_JITTER_FRACTION)
        # long() rounds toward zero. A floor would lower half of the positions.
        return (positions + noise.long().clamp(-limit, limit)).clamp(0, self.rows)

    def compute_coarse_logits(
        self, source: Tensor, positions: Tensor | None = None
    ) -> Tensor:
        """Return (N, target channels, rows) logits, before the sigmoid.

        `positions` is (N, rows), from `RowSpan.compute_positions`.
        None is a full image.
        """
        if positions is None:
            positions = torch.arange(self.rows, device=source.device).expand(
                len(source), -1
            )
        if self.training and self.jitter:
            positions = self.jitter_positions(positions)
        x = F.relu(self.norm1(self.conv1(self.dropout(self._pool_rows(source)))))
        x = x + self.table[positions].transpose(1, 2)
        output: Tensor = self.conv3(F.relu(self.norm2(self.conv2(x))))
        return output

    def compute_factors(self, coarse_logits: Tensor, height: int) -> Tensor:
        """Return the gate's factors as (N, target channels, `height`)."""
        coarse_factors = self.gain * coarse_logits.sigmoid()
        factors: Tensor = self.factor_output(
            F.interpolate(coarse_factors, height, mode='linear')
        )
        return factors

    def scale_target(self, target: Tensor, coarse_logits: Tensor) -> Tensor:
        factors = self.compute_factors(coarse_logits, target.shape[2]).to(target.dtype)
        # In the target's memory format, the product is one vectorized pass.
        column = torch.empty_like(target[..., :1]).copy_(factors[..., None])
        return target * column

    def forward(
        self, source: Tensor, target: Tensor, positions: Tensor | None = None
    ) -> Tensor:
        return self.scale_target(target, self.compute_coarse_logits(source, positions))
