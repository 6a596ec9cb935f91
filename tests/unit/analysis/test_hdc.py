import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmseg_ext import InputError
from mmseg_ext.analysis import analyze_dilations


@pytest.mark.parametrize(
    ('dilations', 'distances', 'violated_rules', 'coverage'),
    [
        ([1, 2, 5], [2], [], 1),
        ([1, 2, 5, 1, 2, 5], [2, 2], [], 1),
        ([1, 1, 1], [1, 1, 1], [], 1),
        ([1, 2, 9], [5], ['max_distance'], (21 / 25) ** 2),
        ([2, 2, 2], [2, 2, 2], ['no_common_factor', 'sawtooth'], (7 / 13) ** 2),
        ([2, 4, 8], [4], ['no_common_factor', 'max_distance'], (15 / 29) ** 2),
        # ENet's stage 2, which fails at dilation 4 according to the C-ENet paper.
        ([1, 2, 1, 4, 1, 8, 1, 16], [2, 4, 8, 16], ['max_distance'], 1),
    ],
)
def test_hdc_rules_match_known_examples(dilations, distances, violated_rules, coverage):
    report = analyze_dilations(dilations)
    assert report['max_distances'] == distances
    rules = report['rules']
    assert [name for name in rules if not rules[name]] == violated_rules
    assert report['passes'] == (not violated_rules)
    assert report['share_read'] == pytest.approx(coverage)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(2, 5))
def test_path_counts_match_convolution_gradient(dilations, kernel_size):
    report = analyze_dilations(dilations, kernel_size)
    x = image = torch.ones(1, 1, *[report['field']] * 2).requires_grad_()
    for dilation in dilations:
        x = F.conv2d(x, torch.ones(1, 1, kernel_size, kernel_size), dilation=dilation)
    assert x.numel() == 1
    x.sum().backward()
    row = torch.tensor(report['use_along_a_row']).float()
    assert torch.equal(image.grad[0, 0], row.outer(row))


@pytest.mark.parametrize('dilations', [[], [0, 1], [10**9], [1] * 65])
def test_hdc_analysis_rejects_dilations_out_of_range(dilations):
    with pytest.raises(InputError, match='dilations'):
        analyze_dilations(dilations)
