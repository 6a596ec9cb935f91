"""Write a run's config, with its bases and overrides, into the work directory."""

from pathlib import Path

from mmengine.dist import is_main_process
from mmengine.runner import Runner

from ..io.outputs import write_output
from ..io.provenance import Provenance, read_provenance


def write_config_copy(runner: Runner, *, replace: bool) -> None:
    """Write `runner.cfg` as Python, but never over a file that the user edited.

    Args:
        replace: Replace a previous run's copy, unless the config was read from it.
    """
    if not is_main_process():
        return
    cfg = runner.cfg
    path = Path(runner.work_dir, f'{Path(cfg.filename or runner.timestamp).stem}.py')
    if path.exists():
        if not replace or Path(cfg.filename or '').resolve() == path.resolve():
            return
        if path.is_symlink() or read_provenance(path) is not Provenance.REPLACEABLE:
            runner.logger.info(f"Kept {path}. This run's config is in its log file")
            return
    write_output(path, cfg.pretty_text.encode())
