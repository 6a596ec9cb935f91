"""Write synthetic videos. Importing this skips the test module if PyAV is absent."""

from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip('av')

FRAME_COUNT = 12


def create_frame(index, size=(96, 128)):
    """Create a noisy frame with a red block at its top left."""
    pixels = np.random.default_rng(index).integers(0, 90, (*size, 3), np.uint8)
    pixels[:24, :24] = 230, 20, 20
    return pixels


def write_video(path, codec='libx264', *, timestamps=None, configure=None, **options):
    with av.open(path, 'w', container_options=options) as container:
        stream = container.add_stream(codec, 25, width=128, height=96)
        stream.codec_context.pix_fmt = dict(gif='rgb8', mjpeg='yuvj420p').get(
            codec, 'yuv420p'
        )
        if configure:
            configure(stream)
        for index, timestamp in enumerate(timestamps or range(FRAME_COUNT)):
            frame = av.VideoFrame.from_ndarray(create_frame(index))
            frame.pts, frame.duration, frame.time_base = timestamp, 1, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
