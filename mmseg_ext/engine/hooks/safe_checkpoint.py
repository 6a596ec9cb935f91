"""Keep a valid checkpoint on disk at all times."""

import os
from pathlib import Path

from mmengine.dist import is_main_process
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ...compat.checkpoint_hook import DeferredRemovalCheckpointHook


@HOOKS.register_module()
class SafeCheckpointHook(DeferredRemovalCheckpointHook):
    """A `CheckpointHook` that removes an old checkpoint only after saving a new one."""

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if is_main_process():
            # SIGKILL during a save leaves its temporary file.
            for temporary_path in Path(self.out_dir).glob('.*.pth.*.tmp'):
                temporary_path.unlink(missing_ok=True)

    def remove_checkpoint(self, path: str) -> None:
        # A run that resumed in a copied directory has paths into the original.
        directory = os.path.abspath(os.path.dirname(path))
        current_paths = self.last_ckpt, getattr(self, 'best_ckpt_path', None)
        if directory == os.path.abspath(self.out_dir) and path not in current_paths:
            super().remove_checkpoint(path)
