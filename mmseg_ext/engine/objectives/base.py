"""The interface between a batch and the losses that training minimizes."""

import contextlib

import torch
from mmseg.models import BaseSegmentor
from torch import Tensor, nn

from ...models.data_preprocessor import prepare_images, sample_color_parameters
from ...structures.batch import SegBatch


class Objective(nn.Module):
    """Maps a `SegBatch` to named loss terms, as MMSeg's `loss` methods do.

    DDP, `torch.compile` and CUDA graphs wrap it. Checkpoints hold `segmentor` alone.
    A subclass implements `compute_losses`.
    """

    #: Whether `compute_losses` reads `metas`, which rules out compiling and capture.
    reads_metas = False

    def __init__(self, segmentor: BaseSegmentor) -> None:
        super().__init__()
        self.segmentor = segmentor
        self.uses_bfloat16 = False
        self.uses_channels_last = False

    def prepare_batch(self, batch: SegBatch) -> SegBatch:
        """Do the host's part of a step: return `batch` with its random parameters."""
        parameters = sample_color_parameters(
            self.segmentor.data_preprocessor, len(batch['inputs'])
        )
        prepared = batch.copy()
        prepared['color_parameters'] = parameters
        if not self.reads_metas:
            del prepared['metas']
        return prepared

    def compute_losses(self, images: Tensor, batch: SegBatch) -> dict[str, Tensor]:
        """Return the terms for normalized `images`. Those named 'loss' are summed."""
        raise NotImplementedError

    def forward(self, batch: SegBatch) -> dict[str, Tensor]:
        """Return the terms for a result of `prepare_batch` on the model's device."""
        images = prepare_images(
            self.segmentor.data_preprocessor,
            batch['inputs'],
            batch['valid_sizes'],
            batch['color_parameters'],
        )
        if self.uses_channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        # A disabled autocast would override that of an `AmpOptimWrapper`.
        with (
            torch.autocast(images.device.type, torch.bfloat16)
            if self.uses_bfloat16
            else contextlib.nullcontext()
        ):
            return self.compute_losses(images, batch)
