"""The models export with `torch.onnx.export` alone, without `mmseg_ext.export`."""

import numpy as np
import pytest
import torch
from support import build_model

onnxruntime = pytest.importorskip('onnxruntime')


@pytest.mark.slow
@pytest.mark.parametrize('name', ['enet', 'cenet-ram-am'])
def test_onnx_graph_matches_model_when_size_is_odd(name, tmp_path):
    model = build_model(f'{name}_1xb10-160k_cityscapes-512x1024').eval()
    image, path = torch.randn(1, 3, 37, 51), tmp_path / 'model.onnx'
    torch.onnx.export(model, (image,), path, verbose=False, optimize=False)
    session = onnxruntime.InferenceSession(path)
    (actual,) = session.run(None, {session.get_inputs()[0].name: image.numpy()})
    expected = model(image).detach().numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
