"""Record the factors by which attention modules scale their features."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from mmseg.models import BaseSegmentor
from torch import Tensor, nn

from ..errors import InputError
from ..inference.model import InferenceModel
from ..inference.preprocessing import Preprocessing
from ..models.layers import CBAM, SAM, HeightGate
from ..structures.scale import Size
from .inputs import ImageSource, read_model_input, validate_input_size


class AttentionMap(NamedTuple):
    """The factors that one attention module computed for one image."""

    module_name: str
    #: 'SAM', 'CBAM' or 'HeightGate'.
    type_name: str
    #: float32 (rows, channels) for a `HeightGate`, and otherwise (rows, columns).
    factors: np.ndarray


class AttentionAnalysis(NamedTuple):
    #: The input after the test pipeline, as uint8 RGB (H, W, 3).
    image: np.ndarray
    #: The size after the data preprocessor's padding, which each map covers.
    padded_size: Size
    maps: list[AttentionMap]

    @property
    def report(self) -> dict[str, object]:
        """The content of `attention.json`."""
        maps = [
            dict(module=name, kind=type_name, factors=_round_factors(factors))
            for name, type_name, factors in self.maps
        ]
        return dict(size=self.image.shape[:2], padded=self.padded_size, maps=maps)


def _round_factors(factors: np.ndarray) -> list[list[float]]:
    values: list[list[float]] = factors.astype(float).round(4).tolist()
    return values


@contextmanager
def record_attention(model: nn.Module) -> Iterator[list[AttentionMap]]:
    """Yield a list that collects the first sample's maps, in execution order."""
    maps: list[AttentionMap] = []

    def record_factors(
        name: str, layer_type: type, module: nn.Module, inputs: object, factors: Tensor
    ) -> None:
        plane = factors[0].T if layer_type is HeightGate else factors[0, 0]
        values = plane.detach().float().cpu().numpy().copy()
        maps.append(AttentionMap(name, layer_type.__name__, values))

    with ExitStack() as hooks:
        for name, layer in model.named_modules():
            for layer_type in (SAM, CBAM, HeightGate):
                if isinstance(layer, layer_type):
                    hook = partial(record_factors, name, layer_type)
                    factor_output = layer.get_submodule('factor_output')
                    hooks.enter_context(factor_output.register_forward_hook(hook))
        yield maps


def analyze_attention(
    model: BaseSegmentor, image: ImageSource, *, resize: bool | int = True
) -> AttentionAnalysis:
    """Run `image` through the test pipeline and `model`, and record every map.

    Args:
        model: A segmentor from `load_model`.
        resize: As for `Predictor`.
    """
    preprocessing = Preprocessing(model.cfg.test_pipeline, resize)
    pixels = preprocessing(read_model_input(model, image))
    validate_input_size(pixels.shape[:2], 'Set resize to a smaller edge length.')
    inference_model = InferenceModel(model)
    padded_size = inference_model.compute_padded_size(pixels.shape[:2])
    with record_attention(inference_model.model) as maps, torch.no_grad():
        images = torch.from_numpy(pixels)[None]
        inference_model.compute_coarse_logits(images, padded_size)
    if not maps:
        raise InputError(
            'The model has no SAM, CBAM or height gate. Use a model that has one, '
            'such as cenet-ram-am-camvid.'
        )
    return AttentionAnalysis(pixels.astype(np.uint8), padded_size, maps)
