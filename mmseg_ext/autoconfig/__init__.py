"""Derive a training config from a directory of images and a directory of masks.

`write_plan(create_plan(InitOptions(...)))` is equivalent to `mmseg-ext init`.
"""

from .options import InitOptions
from .planner import InitPlan, create_plan, write_plan

__all__ = ['InitOptions', 'InitPlan', 'create_plan', 'write_plan']
