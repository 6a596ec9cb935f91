"""Trace an `ExportedModel` to an ONNX graph with dynamic shapes."""

import contextlib
import copy
import io
import logging
import warnings
from typing import TYPE_CHECKING

import torch

from ..errors import InputError
from ..inference.backends.onnx_runtime import import_onnx_module
from ..runtime.exceptions import summarize_exception
from ..structures.scale import ResizeRule, Size
from .graph import ExportedModel, SizePlanner
from .logging_scope import disable_logging

if TYPE_CHECKING:
    from onnx import ModelProto

_OPSET_VERSION = 18
_AXIS_NAMES = dict(
    image=('batch', 'height', 'width', None),
    mask=('batch', 'height', 'width'),
    probabilities=('batch', None, 'height', 'width'),
    logits=('batch', None, 'working_height', 'working_width'),
)


def trace_model(
    module: ExportedModel, rule: ResizeRule | None, example_size: Size
) -> 'ModelProto':
    """Return the graph of `module`, which first resizes its input by `rule`."""
    if rule:
        height, width = example_size
        # Equal example sizes would remove a resize from the trace.
        sizes = [(height + offset, width + offset) for offset in (24, 16, 0, 8)]
        model = _trace_module(module, *sizes)
        planner = SizePlanner(rule, module.network.model.out_channels)
        _connect_planner(model, _trace_module(planner, example_size))
    else:
        model = _trace_module(module, example_size)
    for value in (*model.graph.input, *model.graph.output):
        dimensions = value.type.tensor_type.shape.dim
        for dimension, name in zip(dimensions, _AXIS_NAMES[value.name], strict=True):
            if name:
                dimension.dim_param = name
    return model


@torch.no_grad()
def _trace_module(
    module: ExportedModel | SizePlanner, image_size: Size, *template_sizes: Size
) -> 'ModelProto':
    inputs = (
        torch.zeros(2, *image_size, 3, dtype=torch.uint8),
        *(torch.zeros(size) for size in template_sizes),
    )
    shapes = torch.export.ShapesCollection()
    for tensor in inputs:
        shapes[tensor] = dict.fromkeys(
            range(min(tensor.ndim, 3)), torch.export.Dim.AUTO
        )
    try:
        # The exporter's diagnostics concern its internals only.
        with (
            disable_logging(logging.ERROR),
            warnings.catch_warnings(action='ignore'),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            program = torch.onnx.export(
                module.eval(),
                inputs,
                dynamic_shapes=shapes.dynamic_shapes(module, inputs),
                input_names=['image'],
                output_names=module.output_names,
                opset_version=_OPSET_VERSION,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = summarize_exception(error.__cause__ or error)
        raise InputError(
            f'PyTorch cannot export this model: {cause}\n'
            'Predict from the checkpoint instead.'
        ) from error
    assert program is not None
    model: ModelProto = program.model_proto
    graph = model.graph
    # The exporter stores each node's stack trace, which contains local paths.
    for message in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.initializer,
    ):
        message.ClearField('metadata_props')
    graph.ClearField('value_info')
    return model


def _connect_planner(model: 'ModelProto', planner: 'ModelProto') -> None:
    """Replace the template inputs of `model` with tensors that `planner` sizes."""
    onnx = import_onnx_module('onnx')
    graph = onnx.compose.add_prefix_graph(planner.graph, 'planner/')
    zero = onnx.helper.make_tensor('zero', onnx.TensorProto.FLOAT, [1], [0])
    nodes = [
        onnx.helper.make_node('Identity', ['image'], [graph.input[0].name]),
        *graph.node,
        *(
            onnx.helper.make_node(
                'ConstantOfShape', [size.name], [template.name], value=zero
            )
            for size, template in zip(graph.output, model.graph.input[1:], strict=True)
        ),
        *map(copy.deepcopy, model.graph.node),
    ]
    del model.graph.input[1:], model.graph.node[:]
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(graph.initializer)
