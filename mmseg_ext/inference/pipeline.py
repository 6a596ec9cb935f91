"""Segment an image of any size with any backend."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import InputError
from ..models.layers.resize import resize_to
from ..structures.scale import Size
from .backends.base import Backend
from .forward_spec import ForwardSpec
from .preprocessing import Preprocessing
from .restoration import LogitSource, Segmentation, restore_prediction
from .tiling import (
    MAX_UNTILED_PIXELS,
    TileBudget,
    get_region_size,
    join_tiles,
    plan_tiles,
)
from .views import ImageView, ViewRunner

_UNALIGNED_SIZE = (131, 149)
# A Cityscapes frame, the largest image that a packaged config trains on.
_MAX_LENGTH_WITHOUT_SCALE = 2048


class InferencePipeline:
    """Does the resizing, tiling and postprocessing around the passes of `backend`.

    Args:
        resize: As for `Preprocessing`.
        max_pixels: The pixel count above which an image runs in tiles.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        resize: bool | int = True,
        max_pixels: int = MAX_UNTILED_PIXELS,
    ) -> None:
        self.backend = backend
        self.metadata, self._capabilities = backend.metadata, backend.capabilities
        self.preprocessing = Preprocessing(self.metadata.test_pipeline, resize)
        self.budget = TileBudget(max_pixels, self.metadata.channel_count)
        self._resize = resize
        self._full_height = (
            self.metadata.is_row_aware and not self._capabilities.accepts_row_spans
        )

    def segment_image(
        self,
        image: NDArray[np.uint8],
        *,
        probabilities: bool = False,
        prepare: bool = False,
    ) -> Segmentation:
        """Preprocess and segment the RGB (H, W, 3) `image`. See `segment_views`."""
        if probabilities and not self._capabilities.supports_probabilities:
            raise InputError(
                "probabilities=True requires a model with a 'probabilities' output. "
                'Export it with probabilities=True (--probabilities).'
            )
        size = image.shape[0], image.shape[1]
        if self._resize is True and not self.metadata.is_scale_known:
            _require_unambiguous_scale(size)
        if self._should_delegate_resize(size):
            view = ImageView(torch.from_numpy(image)[None], size)
            runner = ViewRunner(self.backend, view, prepare)
            region = slice(0, size[0]), slice(0, size[1])
            return Segmentation(
                runner.predict_mask(*region),
                runner.predict_probabilities(*region) if probabilities else None,
            )
        pixels, content_size = self.preprocessing.prepare_image(image)
        if self._resize is not True and self._is_resized_by_backend(content_size):
            raise InputError(
                f'resize={self._resize} has no effect on a model that resizes its '
                'input. Export it with resize=False (--no-resize).'
            )
        view = ImageView(torch.from_numpy(pixels)[None], content_size)
        return self.segment_views(
            [view], size, probabilities=probabilities, prepare=prepare
        )

    def segment_views(
        self,
        views: Sequence[ImageView],
        size: Size,
        *,
        probabilities: bool = False,
        prepare: bool = False,
    ) -> Segmentation:
        """Segment the preprocessed `views` of one image, and merge them at `size`.

        Args:
            probabilities: Also return class probabilities.
            prepare: Block until the backend has optimized each shape.
        """
        runners = [
            ViewRunner(self.backend, self._crop_optional_padding(view), prepare)
            for view in views
        ]
        runner, input_size = runners[0], views[0].content_size
        budget = self._select_budget(input_size)
        tiles = plan_tiles(input_size, budget, full_height=self._full_height)
        requires_logits = (
            probabilities
            or len(runners) > 1
            or runner.view.flipped_axis is not None
            or runner.view.is_padded
            or self.metadata.slide_settings is not None
        )
        # Requesting class ids lets the backend fuse the resize with the argmax.
        if not requires_logits and size == input_size:
            return Segmentation(join_tiles(runner.predict_mask, tiles))
        if (
            not requires_logits
            and self._capabilities.resizes_output
            and all(map(self.budget.allows_size, (size, input_size)))
        ):
            region = slice(0, input_size[0]), slice(0, input_size[1])
            return Segmentation(runner.predict_mask(*region, size))
        has_logits = self._capabilities.returns_logits
        result = restore_prediction(
            [
                LogitSource(r.predict_logits, r.view.content_size, r.view.flipped_axis)
                for r in runners
            ],
            size,
            budget,
            align_corners=self.metadata.align_corners,
            threshold=self.metadata.threshold if has_logits else None,
            probabilities=probabilities and has_logits,
            full_height=self._full_height,
        )
        if probabilities and not has_logits:
            joined = join_tiles(runner.predict_probabilities, tiles)
            return Segmentation(result.mask, resize_to(joined, size).cpu())
        return result

    @functools.cached_property
    def requires_padding(self) -> bool:
        """Whether the model rejects a size that its stride does not divide."""
        padded_size = self.metadata.padding.compute_padded_size(_UNALIGNED_SIZE)
        # Backends do not tune for float input.
        images = torch.zeros(1, *_UNALIGNED_SIZE, 3)
        try:
            self.backend.run_batch(ForwardSpec(_UNALIGNED_SIZE, padded_size), images)
        except (AssertionError, RuntimeError):
            return True
        return False

    def _crop_optional_padding(self, view: ImageView) -> ImageView:
        """Crop the test pipeline's padding, which biases global average pooling."""
        if not view.is_padded or self.requires_padding:
            return view
        height, width = view.content_size
        return view._replace(pixels=view.pixels[:, :height, :width])

    def _is_resized_by_backend(self, size: Size) -> bool:
        rule = self._capabilities.internal_resize
        return rule is not None and rule.plan_resize(size).size != size

    def _select_budget(self, size: Size) -> TileBudget | None:
        """Return None if the backend would change the scale of a tile."""
        tiles = plan_tiles(size, self.budget, full_height=self._full_height)
        tile_sizes = {
            get_region_size(rows.pixels, columns.pixels) for rows, columns in tiles
        }
        is_resized = any(map(self._is_resized_by_backend, tile_sizes))
        return None if is_resized else self.budget

    def _should_delegate_resize(self, size: Size) -> bool:
        """Return whether a backend without logits should resize an image of `size`.

        It then interpolates logits, which is more accurate than interpolating its
        mask. Such a backend resizes bilinearly, so it cannot replace area averaging.
        """
        rule = self._capabilities.internal_resize
        return (
            not self._capabilities.returns_logits
            and self._resize is True
            and rule is not None
            and rule.plan_resize(size).area_size == size
            and self.budget.allows_size(size)
        )


def _require_unambiguous_scale(size: Size) -> None:
    if max(size) > _MAX_LENGTH_WITHOUT_SCALE:
        raise InputError(
            f'The image is {size[0]}x{size[1]}, and this exported file does not record '
            'its training resolution. Export the checkpoint again, or pass the '
            "training images' longer edge as resize= (--resize N), or resize=False "
            '(--no-resize) to keep the image size.'
        )
