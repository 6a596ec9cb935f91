"""The modules that an export traces: resize, network and postprocessing."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..datasets.transforms import InputScale
from ..errors import InputError
from ..inference.forward_spec import ForwardSpec, compute_logits
from ..inference.model import InferenceModel
from ..inference.postprocessing import compute_class_ids, compute_probabilities
from ..inference.preprocessing import Preprocessing
from ..inference.tiling import MAX_LOGITS
from ..models.layers.resize import resize_to
from ..structures.scale import ResizeRule
from .op_replacements import OnnxReplacementMode
from .resize import resize_by_area, resize_by_nearest, resize_like_opencv


def get_resize_rule(preprocessing: Preprocessing) -> ResizeRule | None:
    """Return the resize of `preprocessing`. Other transforms raise `InputError`."""
    match preprocessing.transforms:
        case []:
            return None
        case [InputScale(rule=rule)]:
            return rule
    raise InputError(
        'An exported test pipeline must have at most one Resize to a scale, got '
        f'{preprocessing.transform_configs}. Pass resize=False (--no-resize), or a '
        'config without the other transforms.'
    )


class SizePlanner(nn.Module):
    """Maps images to the sizes that `ExportedModel` resizes to, each as int64 (2,).

    It is traced separately: the rule's expressions would slow or break the tracing of
    every layer's shape.
    """

    output_names = ('area_size', 'working_size', 'logit_size')

    def __init__(self, rule: ResizeRule, channel_count: int) -> None:
        super().__init__()
        self.rule = rule
        self.max_logit_length = math.isqrt(MAX_LOGITS // channel_count)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        size = image.shape[1], image.shape[2]
        plan = self.rule.plan_resize(size)
        # Logits are upsampled to a bounded size, and class ids from there.
        logit_size = [
            torch.sym_min(length, torch.sym_max(self.max_logit_length, working_length))
            for length, working_length in zip(size, plan.size, strict=True)
        ]
        return tuple(
            torch.stack([torch.full((), n, dtype=torch.int64) for n in lengths])
            for lengths in (*plan, logit_size)
        )


class ExportedModel(nn.Module):
    """Maps uint8 RGB images, as (N, H, W, 3), to the tensors of `output_names`."""

    def __init__(self, network: InferenceModel, *, probabilities: bool) -> None:
        super().__init__()
        self.network = network
        optional_names = ['probabilities'] if probabilities else []
        self.output_names = ('mask', *optional_names, 'logits')

    def forward(self, image: Tensor, *templates: Tensor) -> tuple[Tensor, ...]:
        """Segment `image`. To resize, pass `templates` sized by `SizePlanner`."""
        size = image.shape[1:3]
        if templates:
            area_size, working_size, logit_size = (t.shape for t in templates)
            image = resize_like_opencv(resize_by_area(image, area_size), working_size)
        input_size = image.shape[1], image.shape[2]
        with OnnxReplacementMode():
            padded_size = self.network.compute_padded_size(input_size)
            spec = ForwardSpec(input_size, padded_size, input_size)
            logits = compute_logits(self.network, spec, image)
        threshold = self.network.threshold
        if templates:
            mask = compute_class_ids(self._resize_logits(logits, logit_size), threshold)
            mask = resize_by_nearest(mask.int(), size).byte()
        else:
            mask = compute_class_ids(logits, threshold)
        outputs = dict(mask=mask, logits=logits)
        if 'probabilities' in self.output_names:
            resized = self._resize_logits(logits, size) if templates else logits
            outputs['probabilities'] = compute_probabilities(resized)
        return tuple(outputs[name] for name in self.output_names)

    def _resize_logits(self, logits: Tensor, size: Sequence[int]) -> Tensor:
        return resize_to(logits, size, self.network.model.align_corners)
