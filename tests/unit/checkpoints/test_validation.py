import logging

import pytest
import torch
from torch import nn

from mmseg_ext import InputError
from mmseg_ext.checkpoints.fine_tuning import prepare_fine_tuning
from mmseg_ext.checkpoints.validation import compare_state_dicts, validate_state_dict


@pytest.fixture
def model():
    return nn.ModuleDict(
        dict(stem=nn.Linear(2, 3), conv_seg=nn.Linear(3, 2, bias=False))
    )


@pytest.fixture
def state_dict():
    return {
        'stem.weight': torch.ones(3, 5),
        'conv_seg.weight': torch.ones(2, 3),
        'extra': torch.ones(1),
        'data_preprocessor.mean': torch.ones(3),
    }


def test_compare_state_dicts_classifies_each_difference(model, state_dict):
    diff = compare_state_dicts(model.state_dict(), state_dict)
    assert diff.missing == ['stem.bias']
    assert diff.unexpected == ['extra']
    assert diff.mismatched == ['stem.weight']


def test_validate_state_dict_lists_differences(model, state_dict):
    with pytest.raises(InputError, match=r'^a\.pth does not match') as error:
        validate_state_dict(model, state_dict, 'a.pth')
    assert str(error.value).splitlines()[1:] == [
        '  missing keys: stem.bias',
        '  unexpected keys: extra',
        '  shape mismatches: stem.weight (expected [3, 2], got [3, 5])',
    ]


@pytest.mark.parametrize('reset_classifier', [False, True])
def test_fine_tuning_loads_only_compatible_tensors(model, state_dict, reset_classifier):
    expected = dict(model.state_dict())
    expected['data_preprocessor.mean'] = state_dict['data_preprocessor.mean']
    if not reset_classifier:
        expected['conv_seg.weight'] = state_dict['conv_seg.weight']
    checkpoint = dict(state_dict=state_dict)
    prepare_fine_tuning(
        model,
        checkpoint,
        'a.pth',
        logging.getLogger(),
        reset_classifier=reset_classifier,
    )
    torch.testing.assert_close(checkpoint['state_dict'], expected)


def test_fine_tuning_rejects_unrelated_checkpoint(model):
    checkpoint = dict(state_dict={'other.weight': torch.ones(1)})
    with pytest.raises(InputError, match='no key in common'):
        prepare_fine_tuning(
            model, checkpoint, 'a.pth', logging.getLogger(), reset_classifier=False
        )
