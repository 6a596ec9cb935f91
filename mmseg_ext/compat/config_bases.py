"""Access a config's inheritance chain, which MMEngine keeps private."""

from collections.abc import Iterator
from typing import Any

from mmengine.config import Config


def list_base_configs(filename: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the path and the merged content of each `_base_` entry of `filename`."""
    for entry in Config._get_base_files(filename):
        path, _ = Config._get_cfg_path(entry, filename)
        yield path, Config.fromfile(path, import_custom_modules=False).to_dict()
