"""A formulation of the forward pass that Inductor vectorizes on a CPU."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..compat.inductor import force_contiguous
from .forward_spec import ForwardSpec, compute_logits
from .model import InferenceModel
from .postprocessing import compute_class_ids


class FusedForward(nn.Module):
    """Computes `run_eager_forward` for one image, without full-size logits."""

    def __init__(self, network: InferenceModel, spec: ForwardSpec) -> None:
        super().__init__()
        self.network, self.spec = network, spec
        if spec.mask_size:
            coarse_logits = network.compute_coarse_logits(
                torch.zeros(1, *spec.input_size, 3), spec.padded_size, spec.row_span
            )
            self.resize_argmax = _ResizeArgmax(
                coarse_logits.shape[2:],
                functools.partial(_resize_axis, network, spec),
                network.threshold,
            )

    def forward(self, images: Tensor) -> Tensor:
        spec = self.spec
        if not spec.mask_size:
            return compute_logits(self.network, spec, images)
        mask: Tensor = self.resize_argmax(
            self.network.compute_coarse_logits(images, spec.padded_size, spec.row_span)
        )
        return mask


def _resize_axis(
    network: InferenceModel, spec: ForwardSpec, x: Tensor, axis: int
) -> Tensor:
    """Apply the upsampling, crop and resize of `axis` to the rows of (1, C, L, 1)."""
    assert spec.mask_size
    # Two columns form one block, which a block classifier upsamples to four.
    width = 4 if network.has_block_logits else 2
    x = network.upsample_logits(
        x.expand(-1, -1, -1, 2), (spec.padded_size[axis], width)
    )
    return network.crop_and_resize_logits(
        x, (spec.input_size[axis], 1), (spec.mask_size[axis], 1)
    )


class _SparseResize(nn.Module):
    """Applies a sparse (input length, output length) `matrix` to a tensor's axis 0."""

    indices: Tensor
    weights: Tensor

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.output_length = matrix.shape[1]
        self.is_crop = torch.equal(matrix, torch.eye(*matrix.shape))
        weights, indices = matrix.topk(int(matrix.count_nonzero(dim=0).max()), dim=0)
        self.register_buffer('indices', indices.contiguous())
        self.register_buffer('weights', weights[..., None, None].contiguous())

    def forward(self, x: Tensor) -> Tensor:
        terms: list[Tensor] = [
            x[index].float() * weight
            for index, weight in zip(self.indices, self.weights, strict=True)
        ]
        return sum(terms[1:], terms[0])


class _ResizeArgmax(nn.Module):
    """Maps (1, C, *coarse_size) logits to the uint8 class ids of their resize.

    Every intermediate layout is forced: Inductor's choice is five times slower.

    Args:
        resize_axis: Applies the linear resize of axis 0 or 1 to a tensor's rows.
    """

    def __init__(
        self,
        coarse_size: Sequence[int],
        resize_axis: Callable[[Tensor, int], Tensor],
        threshold: float | None,
    ) -> None:
        super().__init__()
        self.threshold = threshold
        # Resizing an identity matrix gives the matrix of the resize.
        self.rows, self.columns = (
            _SparseResize(
                resize_axis(torch.eye(length)[None, ..., None], axis)[0, ..., 0]
            )
            for axis, length in enumerate(coarse_size)
        )

    def forward(self, logits: Tensor) -> Tensor:
        # A tensor with a batch axis would inherit the layout of the convolutions.
        x = logits[0].permute(1, 2, 0)
        if self.rows.is_crop and self.columns.is_crop:
            x = x[: self.rows.output_length, : self.columns.output_length]
            x = force_contiguous(x.transpose(1, 2)).float()
            return self._compute_class_ids(x)[None]
        # Each resize has its axis outermost, so that its inner loop is contiguous.
        x = force_contiguous(self.rows(force_contiguous(x)).to(logits.dtype))
        x = self.columns(force_contiguous(x.permute(1, 2, 0)))
        return force_contiguous(self._compute_class_ids(x)).T.contiguous()[None]

    def _compute_class_ids(self, x: Tensor) -> Tensor:
        """Reduce axis 1 of `x` with an unrolled argmax."""
        if self.threshold is not None:
            return compute_class_ids(x, self.threshold)
        maximum, class_ids = x[:, 0], torch.zeros_like(x[:, 0])
        for index in range(1, x.shape[1]):
            is_greater = x[:, index] > maximum
            maximum = x[:, index].where(is_greater, maximum)
            class_ids = torch.where(is_greater, index, class_ids)
        return class_ids.byte()
