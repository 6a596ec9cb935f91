import pytest
from inference_support import FORMAT_1, RELEASED_CHECKPOINT

from mmseg_ext import InputError
from mmseg_ext.export.onnx import export_onnx


@pytest.mark.parametrize(
    ('model', 'output_name', 'options', 'message'),
    [
        (RELEASED_CHECKPOINT, 'a.pth', {}, r'ends in \.onnx'),
        (RELEASED_CHECKPOINT, 'a.onnx', dict(int8=True), 'calibration images'),
        (FORMAT_1 / 'shapes.onnx', 'a.onnx', {}, 'already exported'),
    ],
)
def test_export_rejects_invalid_arguments(
    tmp_path, model, output_name, options, message
):
    with pytest.raises(InputError, match=message):
        export_onnx(model, tmp_path / output_name, **options)
