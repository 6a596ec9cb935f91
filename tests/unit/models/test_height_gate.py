import numpy as np
import pytest
import torch

from mmseg_ext.checkpoints.hanet_conversion import convert_key
from mmseg_ext.models.layers import HeightGate
from mmseg_ext.models.layers.height_gate import create_position_table
from mmseg_ext.rows import RowSpan, compute_row_positions


@pytest.mark.real_data
@pytest.mark.parametrize('case', ['whole_mean', 'crop_max'])
def test_gate_matches_reference_implementation(test_data, case):
    with np.load(test_data / 'reference/hanet_gate.npz') as file:
        data = {
            k.removeprefix(f'{case}/'): v for k, v in file.items() if k.startswith(case)
        }
    settings = ('in_channels', 'out_channels', 'reduction', 'rows', 'pooling')
    gate = HeightGate(
        *(data[key].item() for key in settings), released_table=True
    ).eval()
    weights = {
        convert_key(key.replace('weights/', 'hanet0.')).removeprefix(
            'gates.0.'
        ): torch.tensor(v)
        for key, v in data.items()
        if key.startswith('weights/')
    }
    torch.testing.assert_close(gate.table, weights.pop('table'), atol=1e-5, rtol=0)
    gate.load_state_dict({**weights, 'table': gate.table, 'gain': gate.gain})

    span = RowSpan(*data['row_span'].tolist(), data['image_height'].item())
    positions = torch.tensor([span.compute_positions(16)] * 2)
    assert positions.tolist() == data['position_index'].tolist()
    source, target = torch.tensor(data['source']), torch.tensor(data['target'])
    logits = gate.compute_coarse_logits(source, positions)
    results = dict(
        coarse_logits=logits,
        attention=gate.compute_factors(logits, target.shape[2]),
        output=gate(source, target, positions),
    )
    for name, result in results.items():
        np.testing.assert_allclose(result.detach(), data[name], atol=1e-5, rtol=0)


def test_position_table_matches_paper():
    table = create_position_table(16, 5)
    angles = 3 / 100 ** (np.array([0, 0, 2, 2, 4]) / 5)
    assert table.shape == (17, 5)
    np.testing.assert_allclose(table[3, 0::2], np.sin(angles[0::2]), atol=1e-6)
    np.testing.assert_allclose(table[3, 1::2], np.cos(angles[1::2]), atol=1e-6)


@pytest.mark.parametrize(
    ('span', 'expected'),
    [
        (RowSpan(), list(range(16))),
        (
            RowSpan(256, 1024, 1024),
            [4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11, 12, 13, 13, 14, 15],
        ),
        (RowSpan(-10, 30, 20), [4, 0, 2, 4]),
    ],
)
def test_row_span_maps_bands_to_full_image_bins(span, expected):
    bin_count = len(expected)
    assert span.compute_positions(bin_count) == expected
    assert compute_row_positions(torch.tensor([span]), bin_count).tolist() == [expected]


def test_jitter_rounds_toward_zero_and_is_bounded():
    middle = torch.full((5000, 16), 8)
    noise = HeightGate(4, 4, jitter=0.5).jitter_positions(middle) - 8
    assert abs(noise.float().mean()) < 0.005
    assert (noise != 0).float().mean() == pytest.approx(0.0455, abs=0.005)
    noisy_gate = HeightGate(4, 4, jitter=9)
    assert noisy_gate.jitter_positions(middle).unique().tolist() == [6, 7, 8, 9, 10]
    assert noisy_gate.jitter_positions(middle * 0).min() == 0
    assert noisy_gate.jitter_positions(middle * 2).max() == 16


@pytest.mark.parametrize(
    'noise', [dict(jitter=2, dropout=0), dict(jitter=0, dropout=0.5)]
)
def test_gate_adds_noise_only_in_training(noise):
    gate, x = HeightGate(32, 32, reduction=4, **noise), torch.randn(2, 32, 20, 3)
    assert not torch.equal(gate.train()(x, x), gate(x, x))
    assert torch.equal(gate.eval()(x, x), gate(x, x))
