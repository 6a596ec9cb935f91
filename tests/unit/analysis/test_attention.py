import numpy as np
import pytest
import torch
from torch import nn

from mmseg_ext import InputError, load_model
from mmseg_ext.analysis import analyze_attention, record_attention
from mmseg_ext.models.layers import CBAM, SAM, HeightGate

IMAGE = np.zeros((24, 40, 3), np.uint8)


@pytest.mark.parametrize(
    ('layer_type', 'arguments'), [(SAM, ()), (CBAM, (8,)), (HeightGate, (8, 8, 2))]
)
@torch.no_grad()
def test_record_attention_captures_applied_factors(layer_type, arguments):
    layer, x = layer_type(*arguments).eval(), torch.rand(1, 8, 20, 12) + 1
    inputs = (x, x) if layer_type is HeightGate else (x,)
    with record_attention(nn.ModuleDict(dict(layer=layer))) as maps:
        layer(*inputs)
    # This call is outside the context, so it must add no map.
    applied = layer(*inputs) / x
    if layer_type is CBAM:
        applied /= layer.compute_channel_factors(x)
    expected = applied[0, :, :, 0].T if layer_type is HeightGate else applied[0, 0]
    (actual,) = maps
    assert (actual.module_name, actual.type_name) == ('layer', layer_type.__name__)
    np.testing.assert_allclose(actual.factors, expected, rtol=1e-5)


def test_analyze_attention_reports_stored_keys():
    model = load_model('cenet-ram-am-camvid')
    report = analyze_attention(model, IMAGE, resize=False).report
    assert report['size'] == (24, 40)
    (entry,) = report['maps']
    assert (entry['module'], entry['kind']) == ('decode_head.refine.sam', 'SAM')
    assert np.shape(entry['factors']) == tuple(n // 4 for n in report['padded'])


def test_analyze_attention_rejects_model_without_attention():
    with pytest.raises(InputError, match='has no SAM'):
        analyze_attention(load_model('enet-camvid'), IMAGE, resize=False)
