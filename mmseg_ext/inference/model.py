"""A copy of a segmentor that is optimized for inference, and its metadata."""

import copy
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.model import revert_sync_batchnorm
from mmseg.models import BaseSegmentor, EncoderDecoder, SegDataPreProcessor
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from ..checkpoints.model_loading import get_image_max_value
from ..compat.inference_modules import (
    disable_logit_resize,
    has_output_hooks,
    resize_head_logits,
)
from ..config.inference import read_slide_settings
from ..errors import InputError
from ..models import BatchSegDataPreProcessor
from ..models.decode_heads.base import MultiMapHead, get_last_head
from ..models.layers.resize import resize_to
from ..models.layers.upsampling_classifier import UpsamplingClassifier, upsample_blocks
from ..models.segmentors.row_spans import RowAwareSegmentor
from ..rows import RowSpan
from ..structures.metadata import (
    InputPadding,
    ModelMetadata,
    get_class_metadata,
)
from ..structures.scale import Size
from .folding import fold_batch_norms

#: Masks are uint8.
MAX_CLASSES = 256
_PROBE_SIZE = (128, 128)
_LINEAR_RESIZES = (BaseDecodeHead.predict_by_feat, MultiMapHead.predict_by_feat)
_PREDICTION_METHODS = ('predict', 'inference', 'whole_inference', 'postprocess_result')


class _Cast(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)


class InferenceModel(nn.Module):
    """Computes the logits of `segmentor`, which is not modified, from RGB pixels.

    It includes normalization and padding, folds batch norms, and separates the
    final resize so that a backend can fuse it with the argmax.
    """

    model: BaseSegmentor
    scale: Tensor
    shift: Tensor

    def __init__(self, segmentor: BaseSegmentor) -> None:
        super().__init__()
        _require_supported_segmentor(segmentor)
        self.threshold = _get_threshold(segmentor)
        self.padding = _get_padding(segmentor)
        model = revert_sync_batchnorm(copy.deepcopy(segmentor))
        self.model = model.cpu().eval().requires_grad_(False)
        preprocessor = model.data_preprocessor
        model.auxiliary_head = model.data_preprocessor = model.cfg = None
        # MMSeg's pipelines read BGR, which reaches the model unless it is converted.
        self.expects_bgr = not preprocessor.channel_conversion
        self.pad_value = preprocessor.pad_val
        mean = getattr(preprocessor, 'mean', torch.zeros(3)).flatten()
        std = getattr(preprocessor, 'std', torch.ones(3)).flatten()
        self.register_buffer('scale', 1 / std)
        self.register_buffer('shift', -mean / std)
        self.input_dtype = torch.float32
        self._defer_upsampling()
        self.channels_last = True
        try:
            self._run_probe()
        except RuntimeError:
            # Some upstream models call view(), which requires the default layout.
            self.channels_last = False
        fold_batch_norms(model, self._run_probe)
        for conv in model.modules():
            if isinstance(conv, nn.Conv2d | nn.ConvTranspose2d):
                conv.weight.data = conv.weight.contiguous(memory_format=self.layout)

    @property
    def device(self) -> torch.device:
        return self.scale.device

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def _defer_upsampling(self) -> None:
        """Move the head's final linear operations to `upsample_logits`."""
        head = get_last_head(self.model)
        self.is_resize_deferred = type(head).predict_by_feat in _LINEAR_RESIZES
        self.has_block_logits = False
        if not self.is_resize_deferred:
            return
        disable_logit_resize(head)
        classifier = getattr(head, 'conv_seg', None)
        if (
            isinstance(classifier, UpsamplingClassifier)
            and isinstance(head, MultiMapHead)
            and not (has_output_hooks(classifier) or has_output_hooks(head))
        ):
            self.has_block_logits = True
            classifier.upsample = False

    @torch.no_grad()
    def _run_probe(self) -> None:
        images = self.scale.new_zeros(1, *_PROBE_SIZE, 3)
        self.compute_coarse_logits(images, self.compute_padded_size(_PROBE_SIZE))

    def copy_with_dtype(self, dtype: torch.dtype) -> 'InferenceModel':
        """Return a copy that normalizes in float32, and then computes in `dtype`."""
        network = copy.deepcopy(self)
        backbone = network.model.backbone
        # A backbone names its stem here if rounding there changes many predictions.
        float32_modules = {
            name: getattr(backbone, name)
            for name in getattr(backbone, 'float32_modules', ())
        }
        for name in float32_modules:
            setattr(backbone, name, None)
        network.model.to(dtype)
        for name, module in float32_modules.items():
            setattr(backbone, name, nn.Sequential(module, _Cast(dtype)))
        if not float32_modules:
            network.input_dtype = dtype
        return network

    def compute_padded_size(self, size: Sequence[int]) -> Size:
        """Return the size to which the data preprocessor pads an image of `size`."""
        return self.padding.compute_padded_size(size)

    def compute_coarse_logits(
        self, images: Tensor, padded_size: Size, row_span: RowSpan | None = None
    ) -> Tensor:
        """Return (N, C, h, w) logits at the head's resolution.

        Args:
            images: RGB in [0, 255], as (N, H, W, 3), of any dtype.
            row_span: The image rows that `padded_size` covers. The default is the
                full image.
        """
        height, width = images.shape[1:3]
        images = images.flip(3) if self.expects_bgr else images
        x = (images.float() * self.scale + self.shift).to(self.input_dtype)
        x = x.permute(0, 3, 1, 2)
        if self.padding.is_enabled:
            margins = (0, padded_size[1] - width, 0, padded_size[0] - height)
            x = F.pad(x, margins, value=self.pad_value)
            row_span = row_span or RowSpan(0, padded_size[0], height)
        metainfo = dict(
            img_shape=padded_size, ori_shape=padded_size, row_span=row_span or RowSpan()
        )
        x = x.contiguous(memory_format=self.layout)
        logits: Tensor = self.model.encode_decode(x, [metainfo])
        return logits

    def upsample_logits(self, coarse_logits: Tensor, padded_size: Size) -> Tensor:
        """Upsample the result of `compute_coarse_logits` to (N, C, *padded_size)."""
        logits = coarse_logits
        if self.has_block_logits:
            logits = upsample_blocks(logits)
        if self.is_resize_deferred:
            logits = resize_head_logits(get_last_head(self.model), logits, padded_size)
        return logits

    def crop_and_resize_logits(
        self, logits: Tensor, input_size: Sequence[int], output_size: Sequence[int]
    ) -> Tensor:
        """Crop padded `logits` to `input_size`, then resize to (N, C, *output_size)."""
        logits = logits.narrow(2, 0, input_size[0]).narrow(3, 0, input_size[1])
        return resize_to(logits, output_size, self.model.align_corners)


def extract_model_metadata(segmentor: BaseSegmentor) -> ModelMetadata:
    """Describe `segmentor`, using its `cfg` and `dataset_meta` if it has them."""
    cfg = getattr(segmentor, 'cfg', None) or {}
    metainfo = getattr(segmentor, 'dataset_meta', None)
    return ModelMetadata(
        class_metadata=get_class_metadata(metainfo, segmentor.num_classes),
        channel_count=segmentor.out_channels,
        threshold=_get_threshold(segmentor),
        align_corners=segmentor.align_corners,
        image_max_value=get_image_max_value(segmentor),
        is_row_aware=isinstance(segmentor, RowAwareSegmentor),
        test_pipeline=tuple(cfg.get('test_pipeline') or ()),
        padding=_get_padding(segmentor),
        slide_settings=read_slide_settings(segmentor.test_cfg),
    )


def is_standard_segmentor(model: nn.Module) -> bool:
    """Return whether `model` predicts and preprocesses as `EncoderDecoder` does."""
    return (
        isinstance(model, EncoderDecoder)
        and all(
            getattr(type(model), name) is getattr(EncoderDecoder, name)
            for name in _PREDICTION_METHODS
        )
        and type(model.data_preprocessor)
        in (SegDataPreProcessor, BatchSegDataPreProcessor)
    )


def _get_threshold(segmentor: BaseSegmentor) -> float | None:
    return get_last_head(segmentor).threshold if segmentor.out_channels == 1 else None


def _get_padding(segmentor: BaseSegmentor) -> InputPadding:
    test_cfg = segmentor.data_preprocessor.test_cfg or {}
    size = test_cfg.get('size')
    min_size = (size[0], size[1]) if size else None
    return InputPadding(test_cfg.get('size_divisor'), min_size)


def _require_supported_segmentor(segmentor: BaseSegmentor) -> None:
    if not is_standard_segmentor(segmentor):
        raise InputError(
            "The model must use EncoderDecoder's prediction methods and "
            f'SegDataPreProcessor, and this {type(segmentor).__name__} replaces one of '
            'them. Run it with mmseg.apis.inference_model.'
        )
    if segmentor.num_classes > MAX_CLASSES:
        raise InputError(
            f'num_classes must be at most {MAX_CLASSES} for a uint8 mask, got '
            f'{segmentor.num_classes}. Run the model with mmseg.apis.inference_model.'
        )
