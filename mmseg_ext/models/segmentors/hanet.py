"""Segmentors that insert HANet's height gates into any encoder-decoder."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, cast

import torch
from mmseg.models import CascadeEncoderDecoder, EncoderDecoder
from mmseg.registry import MODELS
from mmseg.utils import SampleList
from torch import Tensor, nn

from ...errors import InputError
from ...rows import RowSpan, compute_row_positions
from ...structures.windows import compute_window_starts
from ..introspection import Geometry
from ..layers import HeightGate
from .feature_hooks import Feature, FeatureHook, find_features, require_feature
from .row_spans import compute_input_span, reject_vertical_flip, require_known_rows


class GateConnection(NamedTuple):
    """The names of the feature that a gate reads and of the feature that it scales."""

    source: str
    target: str


@MODELS.register_module()
class HANetEncoderDecoder(EncoderDecoder):
    """An `EncoderDecoder` with height gates between any of its features.

    The other parameters keep their names, so a checkpoint without gates loads.

    Args:
        gates: One dict per gate. `target` names the feature to scale, and `source`
            the feature to read, which defaults to `target`. Other keys are passed to
            `HeightGate`. A source that is another gate's target is read after scaling.
        gate_cfg: Default `HeightGate` arguments for every gate.
        probe_size: The (height, width) of the blank image that is used to discover
            the features and their channel counts.
    """

    forwarded_arguments: ClassVar[dict[str, type]] = {'gate_cfg': HeightGate}

    def __init__(
        self,
        gates: Sequence[dict[str, Any]],
        gate_cfg: dict[str, Any] | None = None,
        probe_size: tuple[int, int] = (128, 128),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._spans: list[RowSpan] | Tensor | None = None
        #: By gate index, the logits whose target has not been computed yet.
        self._pending_logits: dict[int, Tensor] = {}
        self._expects_gradients = False
        in_channels = kwargs['backbone'].get('in_channels', 3)
        features = find_features(self, lambda: self._run_probe(in_channels, probe_size))
        self.connections: list[GateConnection] = []
        self.gates = nn.ModuleList()
        for gate in gates:
            self._add_gate({**(gate_cfg or {}), **gate}, features)
        names = set[str]().union(*self.connections)
        for name in sorted(names, key=lambda name: features[name].execution_index):
            FeatureHook(name, self._apply_gates).attach_to(self)

    @torch.no_grad()
    def _run_probe(self, in_channels: int, size: tuple[int, int]) -> None:
        modes = [(module, module.training) for module in self.modules()]
        self.eval()
        try:
            image = torch.zeros(1, in_channels, *size)
            super().encode_decode(image, [dict(img_shape=size, ori_shape=size)])
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f'The model fails on a blank image of probe_size={size}: {error} '
                'Set model.probe_size to a size that the model accepts.'
            ) from error
        for module, is_training in modes:
            module.training = is_training

    def _add_gate(self, options: dict[str, Any], features: dict[str, Feature]) -> None:
        target_name = options.pop('target', '')
        source_name = options.pop('source', target_name)
        source = require_feature(source_name, features)
        target = require_feature(target_name, features)
        if source.execution_index > target.execution_index:
            raise InputError(
                f"The gate's source '{source_name}' is computed after its target "
                f"'{target_name}'. Choose an earlier source."
            )
        self.connections.append(GateConnection(source_name, target_name))
        self.gates.append(
            HeightGate(source.channel_count, target.channel_count, **options)
        )

    def _get_gate(self, index: int) -> HeightGate:
        return cast(HeightGate, self.gates[index])

    def get_geometry(self) -> Geometry:
        """Return the source, target and pooling of each gate."""
        return {
            f'gates.{index}': [*connection, self._get_gate(index).pooling]
            for index, connection in enumerate(self.connections)
        }

    def _apply_gates(self, name: str, feature: Tensor) -> Tensor:
        """Scale `feature` by the gates that target it, then run those that read it."""
        if self._expects_gradients and not torch.is_grad_enabled():
            raise InputError(
                f"The feature '{name}' is inside a checkpointed block, where a gate "
                'receives no gradient. Name the enclosing block, or set with_cp=False.'
            )
        for index, (source, target) in enumerate(self.connections):
            if target == name:
                if source == name:
                    logits = self._compute_gate_logits(index, feature)
                else:
                    logits = self._pending_logits.pop(index)
                feature = self._get_gate(index).scale_target(feature, logits)
        for index, (source, target) in enumerate(self.connections):
            if source == name != target:
                self._pending_logits[index] = self._compute_gate_logits(index, feature)
        return feature

    def _compute_gate_logits(self, index: int, source: Tensor) -> Tensor:
        gate = self._get_gate(index)
        positions = _compute_positions(self._spans, gate.rows, source)
        return gate.compute_coarse_logits(source, positions)

    @contextmanager
    def use_row_spans(self, spans: list[RowSpan] | Tensor) -> Iterator[None]:
        """Implement `RowAwareSegmentor`."""
        self._spans, self._expects_gradients = spans, torch.is_grad_enabled()
        try:
            yield
        finally:
            self._spans, self._expects_gradients = None, False
            self._pending_logits.clear()

    def loss(self, inputs: Tensor, data_samples: SampleList) -> dict[str, Tensor]:
        row_count = inputs.shape[2]
        metas = [sample.metainfo for sample in data_samples]
        for meta in metas:
            require_known_rows(meta, row_count)
        with self.use_row_spans([compute_input_span(m, row_count) for m in metas]):
            losses: dict[str, Tensor] = super().loss(inputs, data_samples)
        return losses

    def encode_decode(
        self, inputs: Tensor, batch_img_metas: list[dict[str, Any]]
    ) -> Tensor:
        if self._spans is None:
            return self._predict_window(inputs, batch_img_metas, 0, inputs.shape[2])
        logits: Tensor = super().encode_decode(inputs, batch_img_metas)
        return logits

    def _predict_window(
        self, window: Tensor, metas: list[dict[str, Any]], top: int, row_count: int
    ) -> Tensor:
        """Return the logits of a `window` at row `top` of an input of `row_count`."""
        for meta in metas:
            reject_vertical_flip(meta)
        bottom = top + window.shape[2]
        spans = [
            compute_input_span(meta, row_count).window(top, bottom, row_count)
            for meta in metas
        ]
        with self.use_row_spans(spans):
            logits: Tensor = super().encode_decode(window, metas)
        return logits

    def slide_inference(
        self, inputs: Tensor, batch_img_metas: list[dict[str, Any]]
    ) -> Tensor:
        """Average the windows' logits as MMSeg does, passing each window's position."""
        batch_size, _, height, width = inputs.shape
        crop_size, stride = self.test_cfg.crop_size, self.test_cfg.stride
        logit_sums = inputs.new_zeros(batch_size, self.out_channels, height, width)
        window_counts = inputs.new_zeros(height, width)
        starts = map(compute_window_starts, (height, width), crop_size, stride)
        for top, left in itertools.product(*starts):
            rows = slice(top, top + crop_size[0])
            columns = slice(left, left + crop_size[1])
            window = inputs[..., rows, columns]
            # Heads recognize a window by an `img_shape` of type torch.Size.
            metas = [dict(meta, img_shape=window.shape[2:]) for meta in batch_img_metas]
            logits = self._predict_window(window, metas, top, height)
            logit_sums[..., rows, columns] += logits
            window_counts[rows, columns] += 1
        if not window_counts.all():
            raise InputError(
                f'test_cfg.stride must not exceed crop_size={crop_size}, got {stride}.'
            )
        return logit_sums / window_counts


def _compute_positions(
    spans: list[RowSpan] | Tensor | None, bin_count: int, source: Tensor
) -> Tensor | None:
    """Return int64 (N, `bin_count`) positions on `source.device`, or None if full."""
    if isinstance(spans, Tensor):
        return compute_row_positions(spans, bin_count)
    if spans is None or all(span.is_full_image for span in spans):
        return None
    if source.is_cuda:
        # A CUDA graph can replay a fill, but not a copy from the host.
        fields = [
            source.new_full((), value, dtype=torch.int64)
            for span in spans
            for value in span
        ]
        return compute_row_positions(torch.stack(fields).view(-1, 3), bin_count)
    positions = torch.tensor([span.compute_positions(bin_count) for span in spans])
    return positions.to(source.device)


@MODELS.register_module()
class HANetCascadeEncoderDecoder(HANetEncoderDecoder, CascadeEncoderDecoder):
    """A `CascadeEncoderDecoder`, such as OCRNet, with height gates."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # MMSeg reads a one-channel model's threshold from the list of heads.
        self.decode_head.threshold = self.decode_head[-1].threshold
