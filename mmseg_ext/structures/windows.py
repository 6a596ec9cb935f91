"""The window positions of sliding-window inference."""


def compute_window_starts(length: int, crop_length: int, stride: int) -> list[int]:
    """Return the first index of each window along an axis of `length` pixels.

    As in MMSeg, the last window is shifted back so that it ends at `length`.
    """
    return [*range(0, length - crop_length, stride), max(length - crop_length, 0)]
