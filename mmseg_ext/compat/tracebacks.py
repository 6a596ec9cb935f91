"""Identify the upstream code that raised an exception, from its traceback.

MMEngine, MMSeg and PyTorch raise built-in exception types for invalid configs, so the
type alone does not distinguish those errors from defects.
"""

import dis
import traceback
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

from mmengine.registry import build_from_cfg


class BuildCall(NamedTuple):
    """The state of one `Registry.build` call."""

    registry_name: str
    type_name: str
    #: None if `type_name` is not registered.
    component: Callable[..., object] | None
    argument_names: frozenset[str]


def _list_frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def get_raising_function(error: BaseException) -> str:
    """Return the qualified name of the Python function that raised `error`."""
    frame = _list_frames(error)[-1]
    return f'{frame.f_globals.get("__name__")}.{frame.f_code.co_qualname}'


def find_build_call(error: BaseException) -> BuildCall | None:
    """Return the innermost `Registry.build` call that `error` propagated through."""
    for frame in reversed(_list_frames(error)):
        variables = frame.f_locals
        if frame.f_code is build_from_cfg.__code__ and 'obj_cls' in variables:
            registry, component = variables['registry'], variables['obj_cls']
            return BuildCall(
                f'{registry.scope}::{registry.name}',
                str(variables['obj_type']),
                component,
                frozenset(variables['args']),
            )
    return None


def is_unpacking_call_error(error: BaseException) -> bool:
    """Return whether a call `f(**arguments)` raised `error` before entering `f`."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if entry is None:
        return False
    opcode = entry.tb_frame.f_code.co_code[entry.tb_lasti]
    return dis.opname[opcode] == 'CALL_FUNCTION_EX'


def strip_worker_traceback(error: BaseException) -> str:
    """Return the message of `error` without the traceback that `DataLoader` adds."""
    return str(error).rpartition(f'{type(error).__name__}: ')[2].strip()
