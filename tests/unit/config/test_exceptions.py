"""Only an exception that a config causes becomes an `InputError`."""

import pytest
import torch
from mmseg.models.losses import CrossEntropyLoss
from mmseg.registry import MODELS
from torch import nn

from mmseg_ext import InputError
from mmseg_ext.config.exceptions import convert_config_errors

FCN_HEAD = dict(type='FCNHead', in_channels=4, channels=4, num_classes=3)


class MissingArgumentDefect(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3)


class UnpackedArgumentDefect(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(**{'in_channels': 3})


class KeyErrorDefect(nn.Module):
    def __init__(self):
        raise KeyError('x is not in the table')


@pytest.mark.parametrize(
    ('component', 'expected'),
    [
        (MissingArgumentDefect, TypeError),
        (UnpackedArgumentDefect, TypeError),
        (KeyErrorDefect, KeyError),
    ],
)
def test_conversion_propagates_constructor_defect(component, expected):
    with pytest.raises(expected), convert_config_errors():
        MODELS.build(dict(type=component))


@pytest.mark.parametrize(
    ('section', 'expected'),
    [
        (dict(type='Misspelled'), 'Misspelled is not in the mmseg::model registry'),
        (dict(FCN_HEAD, loss_decode=dict(type='Misspelled')), 'Misspelled is not in'),
        (dict(type='CENet', misspelled=1), 'misspelled'),
        (dict(FCN_HEAD, misspelled=1), 'misspelled'),
        (dict(type='FCNHead'), 'in_channels'),
    ],
)
def test_conversion_reports_invalid_section(section, expected):
    with pytest.raises(InputError, match=expected), convert_config_errors():
        MODELS.build(section)


def test_conversion_reports_batch_norm_of_one_value():
    with pytest.raises(InputError, match='batch_size'), convert_config_errors():
        nn.BatchNorm2d(2)(torch.zeros(1, 2, 1, 1))


def test_conversion_reports_class_weight_with_ignored_pixel():
    loss = CrossEntropyLoss(class_weight=[1.0, 2.0])
    labels = torch.tensor([[[0, 255]]])
    with pytest.raises(InputError, match='WeightedCross'), convert_config_errors():
        loss(torch.zeros(1, 2, 1, 2), labels, ignore_index=255)
