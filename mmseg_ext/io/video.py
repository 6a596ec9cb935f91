"""Decode video files with PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import InputError
from .image_files import MAX_PIXELS

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

VIDEO_SUFFIXES = (
    *('.mp4', '.m4v', '.mov', '.qt', '.3gp', '.3g2', '.3gpp', '.f4v', '.flv'),
    *('.avi', '.divx', '.mkv', '.webm', '.wmv', '.asf', '.ogv', '.rm', '.rmvb'),
    *('.mpg', '.mpeg', '.m2v', '.vob', '.ts', '.mts', '.m2ts', '.m2t', '.mxf', '.dv'),
    *('.h264', '.264', '.h265', '.265', '.hevc', '.mjpeg', '.mjpg', '.ivf', '.y4m'),
    *('.nut', '.dav', '.gif'),
)
_DEFAULT_FRAME_RATE = 25


class FrameTiming(NamedTuple):
    """When a frame is displayed, in units of `time_base` seconds from the first."""

    timestamp: int
    duration: int
    time_base: Fraction


@contextmanager
def _open_video(path: Path) -> Iterator[tuple['InputContainer', 'av.VideoStream']]:
    import av

    if not path.is_file():
        raise InputError(f'The video {path} is not a file. Check its path.')
    # With no protocol allowed, a playlist cannot open a URL or another file.
    options = dict(protocol_whitelist='none')
    try:
        with (
            path.open('rb') as file,
            # A descriptor has no name for FFmpeg to parse as a URL or a pattern.
            open(file.fileno(), 'rb', closefd=False) as unnamed,
            av.open(unnamed, 'r', container_options=options) as container,
        ):
            cover_art = av.stream.Disposition.attached_pic
            streams = [
                stream
                for stream in container.streams.video
                if stream.codec_context and not stream.disposition & cover_art
            ]
            if not streams:
                raise InputError(f'{path} has no decodable video stream. Replace it.')
            stream = max(streams, key=_count_pixels)
            if _count_pixels(stream) > MAX_PIXELS:
                raise InputError(
                    f'The frames of {path} have {_count_pixels(stream):,} pixels, '
                    f'exceeding the limit of {MAX_PIXELS:,}. Downscale the video.'
                )
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f'Cannot read the video {path} ({error.strerror}): it is damaged, '
            'inaccessible, or not a video file. Replace it.'
        ) from error


def _count_pixels(stream: 'av.VideoStream') -> int:
    width = stream.codec_context.width * max(_get_pixel_aspect(stream), 1)
    return round(width * stream.codec_context.height)


def _get_pixel_aspect(stream: 'av.VideoStream') -> float:
    return float(stream.sample_aspect_ratio or 1)


def _get_frame_rate(stream: 'av.VideoStream') -> float:
    return float(stream.guessed_rate or _DEFAULT_FRAME_RATE)


def estimate_frame_count(path: Path) -> int:
    """Estimate the frame count from the header, for progress display. It may be 0."""
    with _open_video(path) as (container, stream):
        seconds = max(container.duration or 0, 0) / 1e6
        return stream.frames or round(seconds * _get_frame_rate(stream))


def _is_container_truncated(path: Path, format_name: str) -> bool:
    """Check the formats whose premature end FFmpeg reports as a normal end of file."""
    actual_size = path.stat().st_size
    with path.open('rb') as file:
        head = file.read(256)
        file.seek(max(actual_size - 256, 0))
        tail = file.read()
    if format_name == 'gif':
        # A block terminator, and the trailer that some encoders omit.
        return not tail.endswith(b'\0') and b'\0;' not in tail
    if format_name == 'mpegts':
        # The sync byte of a complete last packet, without or with its parity bytes.
        return b'G' not in (tail[-188:-187], tail[-204:-203])
    if format_name == 'avi':
        size = int.from_bytes(head[4:8], 'little')
        return size != 0xFFFFFFFF and size > actual_size
    prefix, segment_id, segment = head.partition(b'\x18\x53\x80\x67')
    if 'matroska' not in format_name or not segment:
        return False
    # An EBML variable-length integer. All ones means unknown, as in a live stream.
    length = 9 - segment[0].bit_length()
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(segment[:length]) & unknown
    return size != unknown and len(prefix + segment_id) + length + size > actual_size


def _decode_stream(
    path: Path, container: 'InputContainer', stream: 'av.VideoStream'
) -> Iterator['av.VideoFrame']:
    """Yield every decodable frame, then raise `InputError` if data was missing.

    The header's frame count and duration are unreliable: edit lists, dropped frames
    and a longer audio track all inflate them in valid files.
    """
    import av

    stream.codec_context.thread_type = 'AUTO'
    frame_count, is_damaged, is_truncated = 0, False, False
    for packet in container.demux():
        if packet.size:
            is_truncated = packet.is_corrupt
        if packet.stream_index != stream.index:
            continue
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            # A capture of a live stream may start before its first keyframe.
            is_damaged |= frame_count > 0
            continue
        for frame in frames:
            frame_count += 1
            is_damaged |= frame.is_corrupt
            yield frame
    indexed_size = max((e.pos + e.size for e in stream.index_entries), default=0)
    is_truncated |= indexed_size > path.stat().st_size
    is_truncated |= _is_container_truncated(path, container.format.name)
    if is_truncated or is_damaged or not frame_count:
        raise InputError(
            f'The video {path} is {"truncated" if is_truncated else "damaged"}: '
            f'{frame_count} frames could be decoded. Replace it with an intact copy.'
        )


def _read_display_matrix(frame: 'av.VideoFrame') -> np.ndarray:
    """Return the 2x2 matrix that maps a stored (x, y) row vector to the display."""
    side_data = frame.side_data.get('DISPLAYMATRIX')
    if side_data is None:
        return np.eye(2)
    return np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]


def _orient_frame(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        pixels, matrix = pixels.swapaxes(0, 1), matrix[::-1]
    x_step, y_step = (-1 if scale < 0 else 1 for scale in matrix.diagonal())
    return np.ascontiguousarray(pixels[::y_step, ::x_step])


def read_timed_frames(path: Path) -> Iterator[tuple[np.ndarray, FrameTiming]]:
    """Yield each frame (uint8 RGB, upright, with square pixels) and its timing.

    Raises:
        InputError: After the last decodable frame, if the file is truncated or damaged.
    """
    from av.video.reformatter import VideoReformatter

    with _open_video(path) as (container, stream):
        reformatter, aspect = VideoReformatter(), _get_pixel_aspect(stream)
        time_base = Fraction(stream.time_base.numerator, stream.time_base.denominator)
        default_duration = max(round(1 / (_get_frame_rate(stream) * time_base)), 1)
        timing, origin, matrix = FrameTiming(-1, 1, time_base), None, None
        for frame in _decode_stream(path, container, stream):
            if matrix is None:
                matrix = _read_display_matrix(frame)
            # AVI stores no presentation timestamps.
            stored = frame.dts if container.format.name == 'avi' else frame.pts
            timestamp = timing.timestamp + timing.duration
            if stored is not None:
                # Concatenated streams restart their timestamps.
                if origin is None or stored - origin <= timing.timestamp:
                    origin = stored - timestamp
                timestamp = stored - origin
            timing = FrameTiming(
                timestamp, frame.duration or default_duration, time_base
            )
            width = max(round(frame.width * aspect), 1)
            pixels = reformatter.reformat(frame, width, format='rgb24').to_ndarray()
            yield _orient_frame(pixels, matrix), timing


def read_video(path: Path) -> Iterator[np.ndarray]:
    """Yield the frames of `read_timed_frames` without their timing."""
    for pixels, _ in read_timed_frames(path.expanduser()):
        yield pixels
