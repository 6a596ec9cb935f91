from dataclasses import replace
from pathlib import Path

import pytest

from mmseg_ext import InputError


@pytest.mark.parametrize(
    ('changes', 'expected'),
    [
        (dict(out='config.txt'), '--out'),
        (dict(val_share=1), '--val-share'),
        (dict(val_images='a'), '--val-masks'),
        (dict(val_images='a', val_masks='b', train_list='c'), '--train-list'),
        (dict(short_side=31), '--short-side'),
        (dict(short_side=64, scale='tile'), '--short-side'),
        (dict(model='unet'), '--model'),
        (dict(device='cuda'), '--device'),
    ],
)
def test_options_reject_invalid_value(empty_options, changes, expected):
    with pytest.raises(InputError, match=expected):
        replace(empty_options, **changes)


def test_options_make_input_paths_absolute(empty_options):
    options = replace(empty_options, images='a', start_from='~/b.pth')
    assert options.images == Path.cwd() / 'a'
    assert options.start_from == Path.home() / 'b.pth'


def test_options_keep_shipped_model_name(empty_options):
    options = replace(empty_options, start_from='enet-camvid')
    assert str(options.start_from) == 'enet-camvid'
