"""`torch.compile` with a persistent cache."""

import getpass
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from mmengine.logging import print_log

from .exceptions import summarize_exception


def use_compilation_cache(directory: Path) -> None:
    """Keep Inductor's output in `directory`, unless the user has chosen another."""
    variable = 'TORCHINDUCTOR_CACHE_DIR'
    # Inductor writes its own default, in the temporary directory, to the variable.
    default = Path(tempfile.gettempdir(), f'torchinductor_{getpass.getuser()}')
    if Path(os.environ.get(variable, default)) == default:
        os.environ[variable] = str(directory)


def compile_static[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on its first call, for the shapes of that call."""
    # PyTorch's generator keeps dropout the same whether or not a run compiles.
    return torch.compile(function, dynamic=False, options=dict(fallback_random=True))


class CompiledFunction[R]:
    """Runs `function` compiled for the shapes of its first call, and eagerly otherwise.

    It stays eager if compiling fails, or if `is_equal` rejects the first result.
    """

    def __init__(
        self, function: Callable[..., R], is_equal: Callable[[R, R], bool]
    ) -> None:
        self._function = function
        self._is_equal = is_equal
        self._compiled: dict[tuple[torch.Size, ...], Callable[..., R]] = {}

    def __call__(self, *args: object) -> R:
        shapes = tuple(arg.shape for arg in args if isinstance(arg, torch.Tensor))
        if not self._compiled:
            self._compiled[shapes] = self._compile_and_verify(args)
        return self._compiled.get(shapes, self._function)(*args)

    def _compile_and_verify(self, args: tuple[object, ...]) -> Callable[..., R]:
        compiled = compile_static(self._function)
        try:
            if self._is_equal(compiled(*args), self._function(*args)):
                return compiled
            cause = 'its result differs'
        # Tracing and compiling can raise anything.
        except Exception as error:
            cause = summarize_exception(error)
        print_log(f'{self._function.__name__} is not compiled: {cause}', 'current')
        return self._function
