import pytest
import torch

from mmseg_ext.inference.restoration import LogitSource, restore_prediction
from mmseg_ext.inference.tiling import TileBudget, join_tiles, plan_tiles
from mmseg_ext.models.layers.resize import resize_to


@pytest.mark.parametrize('size', [(130, 700), (700, 129), (333, 417)])
def test_tiles_cover_image_within_budget(size):
    image = torch.arange(size[0] * size[1]).view(1, *size)

    def crop_region(rows, columns):
        assert image[:, rows, columns].numel() <= 160 * 160
        return image[:, rows, columns]

    tiles = plan_tiles(size, TileBudget(160 * 160, 2))
    assert torch.equal(join_tiles(crop_region, tiles), image)


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('size', [(700, 2000), (150, 101), (300, 250)])
@pytest.mark.parametrize('flipped_axis', [None, 0, 1])
def test_tiled_restoration_equals_single_resize(align_corners, size, flipped_axis):
    logits = torch.randn(1, 2, 300, 250)
    view = logits if flipped_axis is None else logits.flip(2 + flipped_axis)
    source = LogitSource(lambda r, c: view[..., r, c], (300, 250), flipped_axis)
    actual = restore_prediction(
        [source],
        size,
        TileBudget(128 * 128, 2),
        align_corners=align_corners,
        threshold=None,
        probabilities=True,
    )
    expected = resize_to(logits, size, align_corners).softmax(dim=1)
    torch.testing.assert_close(actual.probabilities, expected, atol=1e-4, rtol=0)
