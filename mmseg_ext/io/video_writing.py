"""Encode H.264 video with PyAV, under the output policy."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from .outputs import stage_output
from .video import FrameTiming

if TYPE_CHECKING:
    import av
    from av.container import OutputContainer

# The fastest preset, because the encoder competes with the model for CPU cores.
_ENCODER_OPTIONS = dict(preset='ultrafast', crf='23')
_BT709 = 1


class _Encoder:
    def __init__(
        self, container: 'OutputContainer', pixels: np.ndarray, timing: FrameTiming
    ) -> None:
        from av.video.reformatter import VideoReformatter

        self._container, self._reformatter = container, VideoReformatter()
        self._durations: dict[int | None, int] = {}
        rate = (1 / (timing.duration * timing.time_base)).limit_denominator(1001)
        self._stream = container.add_stream('libx264', rate or 1, _ENCODER_OPTIONS)
        codec = self._stream.codec_context
        codec.height, codec.width = _pad_to_even(pixels).shape[:2]
        codec.pix_fmt, codec.time_base = 'yuv420p', timing.time_base
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709

    def write_frame(self, pixels: np.ndarray, timing: FrameTiming) -> None:
        import av

        codec = self._stream.codec_context
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(_pad_to_even(pixels), 'rgb24'),
            codec.width,
            codec.height,
            'yuv420p',
            dst_colorspace='ITU709',
            dst_color_range='MPEG',
        )
        frame.pts, frame.duration, frame.time_base = timing
        self._durations[timing.timestamp] = timing.duration
        self.encode_frame(frame)

    def encode_frame(self, frame: 'av.VideoFrame | None') -> None:
        """Encode and mux `frame`. None flushes the encoder."""
        for packet in self._stream.encode(frame):
            # The encoder drops durations, and the last one sets the video's length.
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)


def _pad_to_even(pixels: np.ndarray) -> np.ndarray:
    """Repeat an odd last row or column, since 4:2:0 chroma needs an even size."""
    rows, columns = (length % 2 for length in pixels.shape[:2])
    return cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_REPLICATE)


@contextmanager
def open_video_writer(
    path: Path, source: str | None = None
) -> Iterator[Callable[[np.ndarray, FrameTiming], None]]:
    """Yield a function that appends a uint8 RGB frame to the MP4 file `path`.

    The file is committed when the block succeeds. With no frame, nothing is written.
    """
    import av

    with ExitStack() as stack:
        encoder = None

        def write_frame(pixels: np.ndarray, timing: FrameTiming) -> None:
            nonlocal encoder
            if encoder is None:
                temporary = stack.enter_context(stage_output(path.absolute(), source))
                container = stack.enter_context(
                    av.open(temporary, 'w', 'mp4', dict(movflags='+faststart'))
                )
                encoder = _Encoder(container, pixels, timing)
            encoder.write_frame(pixels, timing)

        yield write_frame
        if encoder:
            encoder.encode_frame(None)
