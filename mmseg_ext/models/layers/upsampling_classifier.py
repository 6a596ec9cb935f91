import torch.nn.functional as F
from torch import Tensor, nn

from .resize import resize_to


def _double_middle_axis(x: Tensor) -> Tensor:
    """Upsample linearly from (N, L, C) to (N, 2L, C), by the channels-last kernel."""
    x = x.unsqueeze(2).permute(0, 3, 1, 2)
    return resize_to(x, (2 * x.shape[2], 1)).permute(0, 2, 3, 1)[:, :, 0]


class UpsamplingClassifier(nn.ConvTranspose2d):
    """C-ENet's classifier: a 2x bilinear upsample, then a 2x2 transposed conv.

    Both steps are linear, so with `reorder` the weights are applied first, to a
    quarter of the pixels. The weights and the result are the same.
    """

    def __init__(self, channels: int, num_classes: int, reorder: bool = True) -> None:
        super().__init__(channels, num_classes, kernel_size=2, stride=2)
        self.reorder = reorder
        #: False leaves `upsample_blocks` to the caller, who can fuse it with more.
        self.upsample = True

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if not self.upsample:
            return self.classify_blocks(x)
        if not self.reorder:
            return super().forward(F.interpolate(x, scale_factor=2, mode='bilinear'))
        return upsample_blocks(self.classify_blocks(x))

    def classify_blocks(self, x: Tensor) -> Tensor:
        """Apply only the transposed conv, which gives a 2x2 block for each pixel."""
        assert self.bias is not None
        batch, _, height, width = x.shape
        # A 1x1 conv whose outputs run over (kernel row, kernel column, class).
        weight = self.weight.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None]
        x = F.conv2d(x, weight, self.bias.repeat(4)).permute(0, 2, 3, 1)
        x = x.reshape(batch, height, width, 2, -1).transpose(2, 3)
        return x.reshape(batch, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def upsample_blocks(x: Tensor) -> Tensor:
    """Upsample bilinearly by 2, treating each 2x2 block as one pixel."""
    batch, channels, height, width = x.shape
    x = x.permute(0, 2, 3, 1).reshape(batch * height, width // 2, 2 * channels)
    x = _double_middle_axis(_double_middle_axis(x).reshape(batch, height // 2, -1))
    return x.reshape(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)
