import torch
from torch import nn

from mmseg_ext.inference.folding import fold_batch_norms


class ResidualModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.foldable = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2))
        self.conv, self.norm = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)

    def forward(self, x):
        x = self.conv(self.foldable(x))
        return x + self.norm(x)


def test_fold_batch_norms_skips_conv_with_second_consumer():
    model, x = ResidualModel(), torch.randn(2, 2, 3, 3)
    model(x * 5)
    expected = model.eval()(x)
    assert fold_batch_norms(model, lambda: model(x)) == 1
    torch.testing.assert_close(model(x), expected)
