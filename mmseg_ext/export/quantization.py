"""Calibrated INT8, as standard QuantizeLinear and DequantizeLinear nodes."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..inference.backends.onnx_runtime import import_onnx_module
from .logging_scope import disable_logging

if TYPE_CHECKING:
    from onnx import GraphProto

# Only the largest convolutions are quantized, up to this fraction of the weights.
# The many small ones would save little, and cause most of the error.
_QUANTIZED_WEIGHT_FRACTION = 0.9


class _CalibrationReader:
    """Implements ONNX Runtime's `CalibrationDataReader` for a list of images."""

    def __init__(self, images: Sequence[NDArray[np.uint8]]) -> None:
        self._feeds = (dict(image=image[None]) for image in images)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return next(self._feeds, None)


def _select_largest_convs(graph: 'GraphProto') -> list[str]:
    tensor_sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
    weight_counts = {
        node.name: tensor_sizes.get(node.input[1], 0)
        for node in graph.node
        if node.op_type == 'Conv'
    }
    names = sorted(weight_counts, key=weight_counts.__getitem__, reverse=True)
    totals = np.cumsum([weight_counts[name] for name in names])
    return names[: np.searchsorted(totals, _QUANTIZED_WEIGHT_FRACTION * totals[-1]) + 1]


def quantize_model(path: Path, images: Sequence[NDArray[np.uint8]]) -> None:
    """Quantize the file at `path` in place, calibrated on RGB (H, W, 3) `images`."""
    model = import_onnx_module('onnx').load(path, 'protobuf')
    quantization = import_onnx_module('onnxruntime.quantization')
    with disable_logging(logging.WARNING):
        quantization.quantize_static(
            model,
            path,
            _CalibrationReader(images),
            op_types_to_quantize=['Conv'],
            nodes_to_quantize=_select_largest_convs(model.graph),
            per_channel=True,
            # ONNX Runtime's fast x86 kernels require unsigned activations.
            activation_type=quantization.QuantType.QUInt8,
        )
