"""Overlap independent chains of small kernels."""

import functools
from collections.abc import Callable, Sequence

import torch

_STREAM_COUNT = 4


@functools.cache
def _get_streams(device: torch.device) -> list[torch.cuda.Stream]:
    # cuBLAS keeps a workspace per stream, so the streams are reused.
    return [torch.cuda.Stream(device) for _ in range(_STREAM_COUNT)]


def run_concurrently(
    functions: Sequence[Callable[[], None]], device: torch.device
) -> None:
    """Call independent `functions`. A CUDA graph runs them in parallel."""
    if device.type != 'cuda' or not torch.cuda.is_current_stream_capturing():
        for function in functions:
            function()
        return
    main_stream, streams = torch.cuda.current_stream(), _get_streams(device)
    for index, stream in enumerate(streams):
        stream.wait_stream(main_stream)
        with torch.cuda.stream(stream):
            for function in functions[index :: len(streams)]:
                function()
    for stream in streams:
        main_stream.wait_stream(stream)
