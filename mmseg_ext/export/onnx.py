"""Export a model to an ONNX file that does not depend on the MM libraries."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmseg.models import BaseSegmentor
from numpy.typing import NDArray

from ..errors import InputError
from ..inference.backends.base import BackendOptions
from ..inference.backends.eager import EagerBackend
from ..inference.backends.onnx_runtime import import_onnx_module
from ..inference.export_metadata import serialize_export_metadata
from ..inference.model_source import resolve_model_source
from ..inference.pipeline import InferencePipeline
from ..inference.predictor import ImageInput
from ..inference.tiling import plan_tiles
from ..io.image_sources import read_rgb
from ..io.outputs import require_replaceable, stage_output
from .graph import ExportedModel, get_resize_rule
from .quantization import quantize_model
from .tracing import trace_model
from .validation import TIE_MARGIN, ExportValidator

_MIN_INT8_AGREEMENT = 0.9


def export_onnx(
    model: str | Path | BaseSegmentor,
    output_path: str | Path,
    *,
    config: str | Path | None = None,
    allow_imports: bool = False,
    resize: bool = True,
    whole: bool = False,
    probabilities: bool = False,
    images: Sequence[ImageInput] = (),
    int8: bool = False,
) -> float:
    """Export `model`, validate the graph against PyTorch, and write `output_path`.

    Args:
        model: A checkpoint, the name of a shipped model, or a segmentor.
        output_path: A path that ends in .onnx. It is not written if validation fails.
        config: Replaces the checkpoint's config, as for `load_model`.
        allow_imports: Import the checkpoint's `custom_imports`, as for `load_model`.
        resize: Include the model's scale policy or `Resize` in the graph.
        whole: Export a slide-mode model, although the graph has no sliding window.
        probabilities: Add the output 'probabilities'.
        images: Representative images, for validation and for calibrating `int8`.
        int8: Quantize the largest convolutions.

    Returns:
        The fraction of pixels whose class equals PyTorch's, on `images` if there are
        any, and otherwise on synthetic images.
    """
    output_path = Path(output_path).expanduser()
    if output_path.suffix.lower() != '.onnx' or output_path.is_dir():
        raise InputError(
            f'The output path must be a file that ends in .onnx, got {output_path}.'
        )
    if int8 and not len(images):
        raise InputError(
            'int8=True (--int8) requires calibration images. Pass images= (--images).'
        )
    require_replaceable(output_path)
    onnx = import_onnx_module('onnx')
    import_onnx_module('onnxscript')
    source = resolve_model_source(model, config=config, allow_imports=allow_imports)
    backend = EagerBackend(source.load_segmentor(), BackendOptions())
    if backend.metadata.slide_settings and not whole:
        raise InputError(
            "The model has test_cfg.mode='slide', and an exported graph processes the "
            'full image, so its masks would differ. Pass whole=True (--whole) to '
            'export it anyway.'
        )
    pipeline = InferencePipeline(backend, resize=resize)
    rule = get_resize_rule(pipeline.preprocessing)
    samples = [_read_sample(pipeline, image) for image in images]
    validator = ExportValidator(backend.network, pipeline.preprocessing, rule)
    probes = validator.create_probe_batches()
    trace_size = probes[0].size
    if rule and pipeline.requires_padding:
        trace_size = rule.plan_resize(trace_size).size
    module = ExportedModel(backend.network, probabilities=probabilities)
    graph = trace_model(module, rule, trace_size)
    onnx.helper.set_model_props(
        graph, serialize_export_metadata(backend.metadata, rule)
    )
    with stage_output(output_path) as temporary_path:
        onnx.save(graph, temporary_path, 'protobuf')
        agreement = validator.validate_file(temporary_path, probes, TIE_MARGIN)
        if int8:
            quantize_model(temporary_path, samples)
        if samples:
            batches = (validator.create_batch(sample[None]) for sample in samples)
            tie_margin = math.inf if int8 else TIE_MARGIN
            agreement = validator.validate_file(temporary_path, batches, tie_margin)
        if int8 and agreement < _MIN_INT8_AGREEMENT:
            raise InputError(
                f'An INT8 model must agree with PyTorch on {_MIN_INT8_AGREEMENT:.0%} '
                f'of pixels, got {agreement:.1%}, so no file was written. Export it '
                'without int8=True (--int8).'
            )
    return agreement


def _read_sample(pipeline: InferencePipeline, image: ImageInput) -> NDArray[np.uint8]:
    """Return the first tile of `image` at the working resolution, to bound memory."""
    pixels = read_rgb(image, pipeline.metadata.image_max_value)
    pixels, size = pipeline.preprocessing.prepare_image(pixels)
    rows, columns = plan_tiles(size, pipeline.budget)[0]
    return np.ascontiguousarray(pixels[rows.pixels, columns.pixels])
