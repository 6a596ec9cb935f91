"""The Python API for prediction."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, overload

import numpy as np
import torch
from mmseg.models import BaseSegmentor
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..io.image_files import MAX_PIXELS
from ..io.image_sources import read_rgb
from ..io.image_writing import save_mask
from ..io.video import read_video
from ..runtime.allocator import reuse_freed_memory
from ..runtime.concurrency import map_in_streams
from ..runtime.devices import resolve_device
from ..structures.metadata import ClassMetadata
from ..structures.scale import Size
from ..visualization.overlay import paint_overlay
from .backends.base import BackendOptions, Workload
from .backends.registry import select_backend
from .model_source import ModelFormat, resolve_model_source
from .pipeline import InferencePipeline
from .tiling import MAX_UNTILED_PIXELS
from .verification import create_probe_image

PRECISIONS = ('auto', 'float32')
_MIN_TILE_PIXELS = 128 * 128

type _ImageFile = str | os.PathLike[str] | Image.Image
type _Array = NDArray[np.generic] | Tensor
#: A path, a Pillow image, or an RGB array as (height, width, 3).
type ImageInput = _ImageFile | _Array


@dataclass(frozen=True, eq=False)
class Prediction:
    """The result for one image.

    Attributes:
        mask: uint8 class ids, as (height, width).
        probabilities: float32, as (classes, height, width). None unless requested.
        image: The input as uint8 RGB, (height, width, 3).
        class_metadata: The name and the color of each class id.
    """

    mask: NDArray[np.uint8]
    probabilities: NDArray[np.float32] | None = field(repr=False)
    image: NDArray[np.uint8] = field(repr=False)
    class_metadata: ClassMetadata = field(repr=False)

    def overlay(self, legend: bool = True) -> NDArray[np.uint8]:
        """Return `image` blended with the class colors, with an optional legend."""
        return paint_overlay(
            self.image, self.mask, self.class_metadata, legend and 'present'
        )

    def save_mask(self, path: str | Path) -> None:
        """Write `mask` to `path` as a palette PNG, whose values are the class ids."""
        if Path(path).suffix.lower() != '.png':
            raise InputError(f'The path of a mask must end in .png, got {path}.')
        save_mask(self.mask, self.class_metadata, Path(path))


class Predictor:
    """Segments images as `tools/test.py` does, with the fastest available backend.

    Args:
        model: A checkpoint, the name of a shipped model, an exported file, or a
            segmentor from `init_model`.
        device: Defaults to a GPU if there is one, and to the CPU for an exported
            file.
        config: Replaces the checkpoint's config, as for `load_model`.
        allow_imports: Import the checkpoint's `custom_imports`, as for `load_model`.
        precision: 'auto' allows 16-bit floats in an optimized backend, and
            'float32' does not.
        compile: Optimize the model for each image size that repeats.
        resize: True applies the model's scale policy or `Resize`, False keeps each
            image's size, and a number resizes its longer edge to that length.
        max_pixels: The pixel count above which an image runs in tiles.

    Attributes:
        classes: The name of each class id.
        palette: The RGB color of each class id.
        metadata: The model's `ModelMetadata`.
        device: The name of the device in use.
    """

    def __init__(
        self,
        model: str | Path | BaseSegmentor,
        device: str | torch.device | None = None,
        *,
        config: str | Path | None = None,
        allow_imports: bool = False,
        precision: str = 'auto',
        compile: bool = True,
        resize: bool | int = True,
        max_pixels: int = MAX_UNTILED_PIXELS,
    ) -> None:
        if precision not in PRECISIONS:
            raise InputError(
                f"precision must be 'auto' or 'float32', got {precision!r}."
            )
        if max_pixels < _MIN_TILE_PIXELS:
            raise InputError(
                f'max_pixels must be at least {_MIN_TILE_PIXELS}, got {max_pixels}.'
            )
        source = resolve_model_source(model, config=config, allow_imports=allow_imports)
        if source.format is ModelFormat.EXPORTED:
            self.device = str(device or 'cpu')
            backend_model = Path(source.model)
        else:
            self.device = resolve_device(device)
            if self.device == 'cpu':
                # This must precede any thread, which would get a separate arena.
                reuse_freed_memory(in_threads=True)
            backend_model = source.load_segmentor()
        self._workload = Workload()
        options = BackendOptions(
            device=self.device,
            allow_reduced_precision=precision == 'auto',
            workload=self._workload,
        )
        entry = select_backend(backend_model, self.device, compile=compile)
        self._pipeline = InferencePipeline(
            entry.create_backend(backend_model, options),
            resize=resize,
            max_pixels=max_pixels,
        )
        self.metadata = self._pipeline.metadata
        self.classes, self.palette = self.metadata.class_metadata

    @property
    def engine(self) -> str:
        """The mode in use: 'eager', 'compiled', 'CUDA graph' or 'ONNX Runtime'."""
        return self._pipeline.backend.name

    @overload
    def __call__(
        self, images: _ImageFile, probabilities: bool = False
    ) -> Prediction: ...

    @overload
    def __call__(
        self,
        images: list[ImageInput] | tuple[ImageInput, ...],
        probabilities: bool = False,
    ) -> list[Prediction]: ...

    @overload
    def __call__(
        self, images: _Array, probabilities: bool = False
    ) -> Prediction | list[Prediction]: ...

    def __call__(
        self, images: ImageInput | Sequence[ImageInput], probabilities: bool = False
    ) -> Prediction | list[Prediction]:
        """Segment one image, or each image of a list, a tuple or a 4-D array.

        Args:
            images: Each a path, a Pillow image, or uint8 RGB as (height, width, 3).
            probabilities: Also compute `Prediction.probabilities`.
        """
        if isinstance(images, list | tuple) or getattr(images, 'ndim', 0) == 4:
            batch = list(cast(Iterable[ImageInput], images))
            if len(batch) == 1:
                return [self.predict_image(batch[0], probabilities=probabilities)]
            return list(self.stream(batch, probabilities))
        return self.predict_image(cast(ImageInput, images), probabilities=probabilities)

    def predict_image(
        self, image: ImageInput, *, probabilities: bool = False
    ) -> Prediction:
        """Segment one `image` in the calling thread."""
        pixels = self.read_image(image)
        mask, maps = self._pipeline.segment_image(pixels, probabilities=probabilities)
        return Prediction(
            mask[0].cpu().contiguous().numpy(),
            None if maps is None else maps[0].contiguous().numpy(),
            pixels,
            self.metadata.class_metadata,
        )

    def stream(
        self, images: Iterable[ImageInput] | str | Path, probabilities: bool = False
    ) -> Iterator[Prediction]:
        """Segment `images`, or a video file's frames, concurrently and in order."""
        frames = read_video(Path(images)) if isinstance(images, str | Path) else images
        # A camera driver may write its next frame into the same array.
        copies = (x.copy() if isinstance(x, np.ndarray) else x for x in frames)
        predict = functools.partial(self.predict_image, probabilities=probabilities)
        return map_in_streams(predict, copies, on_cpu=self.device == 'cpu')

    def warmup(self, size: Size) -> None:
        """Block until the backend is optimized for images of (height, width) `size`."""
        if np.shape(size) != (2,) or min(size) < 1 or size[0] * size[1] > MAX_PIXELS:
            raise InputError(
                'The warmup size must be a positive (height, width) of at most '
                f'{MAX_PIXELS:,} pixels, got {size}.'
            )
        self._pipeline.segment_image(create_probe_image(size), prepare=True)

    def set_remaining_image_count(self, count: int | None) -> None:
        """Declare the pending work, so that a short run skips compilation.

        Args:
            count: The number of images still to predict, or None if it is unknown.
        """
        self._workload.remaining_image_count = count

    def read_image(self, image: ImageInput) -> NDArray[np.uint8]:
        """Decode `image` to uint8 RGB as (height, width, 3), as prediction does."""
        return read_rgb(image, self.metadata.image_max_value)
