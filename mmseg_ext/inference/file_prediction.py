"""Predict image and video files into an output directory."""

import contextlib
import errno
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..io.image_writing import save_mask, save_overlay
from ..io.images import list_pages
from ..io.outputs import require_directory, stage_output
from ..io.pages import split_page
from ..io.video import FrameTiming, estimate_frame_count, read_timed_frames
from ..io.video_writing import open_video_writer
from ..runtime.concurrency import map_in_streams
from ..runtime.progress import track_progress
from ..structures.scale import Size
from ..visualization.overlay import paint_overlay
from .output_layout import OUTPUT_TYPES, OutputLayout, is_video, list_input_files
from .predictor import ImageInput, Prediction, Predictor

type _TimedFrame = tuple[NDArray[np.uint8], FrameTiming]


class PredictionSummary(NamedTuple):
    """The result of `predict_files`.

    Attributes:
        image_count: The number of images and video frames that were written.
        elapsed_seconds: The time that they took, without the warmup.
        failures: The error message of each input that failed.
    """

    image_count: int
    elapsed_seconds: float
    failures: list[str]


def predict_files(
    predictor: Predictor,
    inputs: Sequence[str | Path],
    output_directory: str | Path,
    *,
    output_types: Collection[str] = ('masks', 'overlays'),
    legend: bool = True,
    warmup_size: Size | None = None,
    show_progress: bool = False,
    on_failure: Callable[[str], object] | None = None,
) -> PredictionSummary:
    """Segment `inputs`, and write `output_directory/OUTPUT_TYPE/NAME` for each.

    An input that fails is recorded, and the others are processed.

    Args:
        predictor: The model to run.
        inputs: Image files, video files, and directories of either.
        output_directory: Created if necessary.
        output_types: Any of 'masks', 'overlays' and 'probabilities'.
        legend: Draw a legend on overlays.
        warmup_size: First optimize the backend for this (height, width).
        show_progress: Print a progress bar.
        on_failure: Called with each failure's message when it occurs.

    Raises:
        InputError: An output would replace a file that is not an earlier result.
        OSError: The disk is full.
    """
    if isinstance(inputs, str | os.PathLike):
        raise InputError(f'inputs must be a list of paths, got {inputs!r}.')
    if not output_types or not set(output_types) <= set(OUTPUT_TYPES):
        raise InputError(
            f'output_types must contain one or more of {OUTPUT_TYPES}, '
            f'got {output_types!r}.'
        )
    run = _PredictionRun(
        predictor,
        inputs,
        Path(output_directory).expanduser(),
        output_types,
        legend=legend,
        on_failure=on_failure,
    )
    if warmup_size:
        run.warm_up_threads(warmup_size)
    start_time = time.perf_counter()
    steps = run.process_sources()
    if show_progress:
        steps = track_progress(steps, run.estimated_image_count, 'Predicting')
    image_count = sum(1 for _ in steps)
    elapsed_seconds = time.perf_counter() - start_time
    return PredictionSummary(image_count, elapsed_seconds, run.failures)


class _PredictionRun:
    """Lists the sources and checks every output path on construction."""

    def __init__(
        self,
        predictor: Predictor,
        inputs: Sequence[str | Path],
        output_directory: Path,
        output_types: Collection[str],
        *,
        legend: bool,
        on_failure: Callable[[str], object] | None,
    ) -> None:
        self._predictor, self._output_types = predictor, output_types
        self._has_legend, self._on_failure = legend, on_failure
        self.failures: list[str] = []
        for output_type in output_types:
            require_directory(output_directory / output_type)
        files = self._list_files(inputs, output_directory)
        self._videos = list(filter(is_video, files))
        self._images: list[str] = []
        for file in files:
            if not is_video(file):
                with self._catch_failure(file):
                    self._images += list_pages(file)
        self._layout = OutputLayout(output_directory, self._images + self._videos)
        self._layout.require_writable(output_types)
        self.estimated_image_count = len(self._images)
        for video in self._videos:
            with contextlib.suppress(InputError):
                self.estimated_image_count += estimate_frame_count(Path(video))

    def warm_up_threads(self, size: Size) -> None:
        """Call `Predictor.warmup` with the thread count that prediction will use."""
        sizes = [size] * min(self.estimated_image_count, 2)
        list(self._map_concurrently(self._predictor.warmup, sizes))

    def process_sources(self) -> Iterator[None]:
        """Write all outputs, and yield once per finished image or frame."""
        remaining_count = self.estimated_image_count
        self._predictor.set_remaining_image_count(remaining_count)
        try:
            for _ in self._process_images_and_videos():
                remaining_count -= 1
                # A video may have more frames than estimated.
                self._predictor.set_remaining_image_count(
                    remaining_count if remaining_count > 0 else None
                )
                yield
        finally:
            self._predictor.set_remaining_image_count(None)

    def _list_files(
        self, inputs: Sequence[str | Path], output_directory: Path
    ) -> list[str]:
        files_by_absolute_path: dict[str, str] = {}
        for path in map(Path, map(os.path.expanduser, inputs)):
            files = [str(path)]
            if os.path.isdir(path):
                files = list_input_files(path, output_directory)
            if not files:
                self._record_failure(f'{path} contains no image or video.')
            files_by_absolute_path |= {os.path.abspath(file): file for file in files}
        return list(files_by_absolute_path.values())

    def _map_concurrently[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        if isinstance(items, Sequence) and len(items) == 1:
            return map(function, items)
        return map_in_streams(function, items, on_cpu=self._predictor.device == 'cpu')

    def _record_failure(self, message: str) -> None:
        self.failures.append(message)
        if self._on_failure:
            self._on_failure(message)

    @contextlib.contextmanager
    def _catch_failure(self, source: str) -> Iterator[None]:
        """Record an exception, unless every later input would fail too."""
        try:
            yield
        except InputError as error:
            has_path = split_page(source)[0] in str(error)
            self._record_failure(str(error) if has_path else f'{source}: {error}')
        except Exception as error:
            is_disk_full = getattr(error, 'errno', 0) in (errno.ENOSPC, errno.EDQUOT)
            if is_disk_full or os.environ.get('MMSEG_EXT_TRACEBACK'):
                raise
            cause = f'{type(error).__name__}: {" ".join(str(error).split())}'
            self._record_failure(f'Cannot process {source}: {cause}')

    def _process_images_and_videos(self) -> Iterator[None]:
        for is_written in self._map_concurrently(self._process_image, self._images):
            if is_written:
                yield
        for video in self._videos:
            with self._catch_failure(video):
                yield from self._process_video(video)

    def _predict_and_save(
        self, image: ImageInput, source: str, frame_index: int | None = None
    ) -> Prediction:
        """Segment `image`, and write its mask and probabilities if requested."""
        result = self._predictor.predict_image(
            image, probabilities='probabilities' in self._output_types
        )
        if 'masks' in self._output_types:
            path = self._layout.get_path('masks', source, frame_index)
            save_mask(result.mask, result.class_metadata, path, source)
        if result.probabilities is not None:
            path = self._layout.get_path('probabilities', source, frame_index)
            _save_array(result.probabilities, path, source)
        return result

    def _process_image(self, source: str) -> bool:
        """Write the outputs of `source`, and return whether that succeeded."""
        with self._catch_failure(source):
            result = self._predict_and_save(source, source)
            if 'overlays' in self._output_types:
                path = self._layout.get_path('overlays', source)
                save_overlay(result.overlay(self._has_legend), path, source)
            return True
        return False

    def _process_video(self, video: str) -> Iterator[None]:
        has_overlay = 'overlays' in self._output_types
        read_errors: list[InputError] = []

        def read_frames() -> Iterator[_TimedFrame]:
            # The error is deferred, so that the frames before it are written.
            try:
                yield from read_timed_frames(Path(video))
            except InputError as error:
                read_errors.append(error)

        def process_frame(item: tuple[int, _TimedFrame]) -> _TimedFrame:
            frame_index, (frame, timing) = item
            result = self._predict_and_save(frame, video, frame_index)
            if has_overlay:
                frame = paint_overlay(
                    frame,
                    result.mask,
                    result.class_metadata,
                    'all' if self._has_legend else False,
                )
            return frame, timing

        frame_count = 0
        frames = enumerate(read_frames())
        overlay_path = self._layout.get_path('overlays', video)
        with open_video_writer(overlay_path, video) as write_frame:
            for frame, timing in self._map_concurrently(process_frame, frames):
                if has_overlay:
                    write_frame(frame, timing)
                frame_count += 1
                yield
        if frame_count:
            self._layout.delete_stale_outputs(video, self._output_types, frame_count)
        if read_errors:
            raise read_errors[0]


def _save_array(array: NDArray[np.float32], path: Path, source: str) -> None:
    """Write an .npy file. `np.save` would report a full disk without its errno."""
    with (
        stage_output(path, source, sync=False) as temporary_path,
        temporary_path.open('wb') as file,
    ):
        header = np.lib.format.header_data_from_array_1_0(array)
        np.lib.format.write_array_header_1_0(file, header)
        file.write(array.data)
