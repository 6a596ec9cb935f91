"""A segmentor's own losses, for any MMSeg model."""

import contextlib
from collections.abc import Iterator

from mmengine.structures import PixelData
from mmseg.models import BaseSegmentor, EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from ...compat.training_state import get_forward_hooks, has_default_label_stacking
from ...models import HANetEncoderDecoder
from ...models.decode_heads.base import MultiMapHead
from ...models.decode_heads.loss_terms import compute_loss_terms
from ...models.layers.resize import resize_to
from ...models.segmentors.row_spans import RowAwareSegmentor, require_known_rows
from ...structures.batch import SegBatch
from .base import Objective


def _iter_named_heads(model: BaseSegmentor) -> Iterator[tuple[str, BaseDecodeHead]]:
    yield 'decode', model.decode_head
    if isinstance(auxiliary := getattr(model, 'auxiliary_head', None), nn.ModuleList):
        yield from ((f'aux_{index}', head) for index, head in enumerate(auxiliary))
    elif auxiliary is not None:
        yield 'aux', auxiliary


def has_default_loss(model: nn.Module) -> bool:
    """Return whether `SupervisedObjective` computes the same losses as `model`."""
    known_losses = BaseDecodeHead.loss_by_feat, MultiMapHead.loss_by_feat
    return (
        type(model) in (EncoderDecoder, HANetEncoderDecoder)
        and not get_forward_hooks(model)
        and all(
            type(head).loss is BaseDecodeHead.loss
            and type(head).loss_by_feat in known_losses
            and has_default_label_stacking(head, BaseDecodeHead)
            for _, head in _iter_named_heads(model)
        )
    )


class SupervisedObjective(Objective):
    """`EncoderDecoder.loss` on tensors alone, for a model with `has_default_loss`."""

    def __init__(self, segmentor: BaseSegmentor) -> None:
        super().__init__(segmentor)
        self._is_row_aware = isinstance(segmentor, RowAwareSegmentor)

    def prepare_batch(self, batch: SegBatch) -> SegBatch:
        if self._is_row_aware:
            for meta in batch['metas']:
                require_known_rows(meta, batch['inputs'].shape[2])
        return super().prepare_batch(batch)

    def compute_losses(self, images: Tensor, batch: SegBatch) -> dict[str, Tensor]:
        return self.compute_losses_and_logits(images, batch)[0]

    def compute_losses_and_logits(
        self, images: Tensor, batch: SegBatch
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Return the loss terms, and the decode head's logits before resizing."""
        labels, losses, logits = batch['maps']['gt_sem_seg'].long(), {}, {}
        with (
            self.segmentor.use_row_spans(batch['row_spans'])
            if self._is_row_aware
            else contextlib.nullcontext()
        ):
            features = self.segmentor.extract_feat(images)
            for prefix, head in _iter_named_heads(self.segmentor):
                logits[prefix] = head.forward(features)
                for name, term in _compute_terms(head, logits[prefix], labels).items():
                    losses[f'{prefix}.{name}'] = term
        return losses, logits['decode']


def _compute_terms(
    head: BaseDecodeHead, logits: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    if isinstance(head, MultiMapHead):
        return head.compute_loss_from_labels(logits, labels)
    logits = resize_to(logits, labels.shape[2:], head.align_corners)
    return compute_loss_terms(head, logits, labels)


class DataSampleObjective(Objective):
    """Calls `model` with data samples, which every MMSeg model and wrapper accepts."""

    reads_metas = True

    def __init__(self, segmentor: BaseSegmentor, model: nn.Module) -> None:
        super().__init__(segmentor)
        self.model = model

    def compute_losses(self, images: Tensor, batch: SegBatch) -> dict[str, Tensor]:
        samples = create_data_samples(batch)
        losses: dict[str, Tensor] = self.model(images, samples, mode='loss')
        return losses


def create_data_samples(batch: SegBatch) -> list[SegDataSample]:
    maps = {
        name: tensor if tensor.is_floating_point() else tensor.long()
        for name, tensor in batch['maps'].items()
    }
    return [
        SegDataSample(
            metainfo=meta,
            **{name: PixelData(data=tensor[index]) for name, tensor in maps.items()},
        )
        for index, meta in enumerate(batch['metas'])
    ]
