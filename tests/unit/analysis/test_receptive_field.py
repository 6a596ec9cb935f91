from torch import nn

from mmseg_ext.analysis import compute_layer_fields, compute_receptive_field


def test_receptive_field_accumulates_stride_and_dilation_per_axis():
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, stride=2),  # 3
        nn.MaxPool2d(2),  # + 1 * 2
        nn.Conv2d(4, 4, 3, dilation=2),  # + 4 * 4
        nn.Conv2d(4, 4, (5, 1)),  # + 4 * 4, in height only
    )
    assert compute_receptive_field(model) == (37, 21)


def test_receptive_field_follows_longest_path():
    narrow = nn.Conv2d(3, 3, 3, padding=1)
    wide = nn.Conv2d(3, 3, 3, padding=4, dilation=4)
    assert compute_receptive_field(lambda x: narrow(x) + wide(x) * x.mean()) == (9, 9)


def test_layer_fields_list_each_convolution():
    model = nn.Sequential(
        nn.Conv2d(3, 2, 3, stride=2),
        nn.Conv2d(2, 2, (5, 1)),
        nn.MaxPool2d(2),
        nn.Conv2d(2, 2, 3, dilation=2),
    )
    assert compute_layer_fields(model, model) == [
        dict(layer='0', height=3, width=3),
        dict(layer='1', height=11, width=3),
        dict(layer='3', height=29, width=21),
    ]
