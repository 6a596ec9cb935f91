"""Configure glibc's allocator for repeated forward passes on a CPU."""

import ctypes
import functools
import os
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MIB = 1 << 20


@functools.cache
def reuse_freed_memory(*, in_threads: bool = False) -> None:
    """Make glibc retain up to 1 GiB of freed memory, for the rest of the process.

    By default glibc returns large blocks to the kernel, and the resulting page faults
    cost nearly as much as a lightweight model's forward pass. This does nothing if
    the environment sets `GLIBC_TUNABLES` or a `MALLOC_*_` variable.

    Args:
        in_threads: Also cover threads that start after this call.
    """
    is_user_configured = 'GLIBC_TUNABLES' in os.environ or any(
        name.startswith('MALLOC_') and name.endswith('_') for name in os.environ
    )
    if is_user_configured or platform.libc_ver()[0] != 'glibc':
        return
    mallopt = ctypes.CDLL(None).mallopt
    # Older releases reject a threshold above 32 MiB.
    if mallopt(_M_MMAP_THRESHOLD, 256 * _MIB) or mallopt(_M_MMAP_THRESHOLD, 32 * _MIB):
        mallopt(_M_TRIM_THRESHOLD, 1024 * _MIB)
    if in_threads:
        # A per-thread arena releases memory regardless of these thresholds.
        mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Return freed memory to the kernel, so that forked workers keep no copy of it."""
    if platform.libc_ver()[0] == 'glibc':
        ctypes.CDLL(None).malloc_trim(0)
