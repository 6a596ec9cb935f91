"""Locate packaged configs and shipped models."""

from pathlib import Path

import mmseg

from .errors import InputError, suggest_closest_match

_PACKAGE_DIR = Path(__file__).resolve().parent
# The configs are inside the package in a wheel, and next to it in a checkout.
CONFIG_DIR = (
    _PACKAGE_DIR if (_PACKAGE_DIR / 'configs').is_dir() else _PACKAGE_DIR.parent
) / 'configs'
WEIGHTS_DIR = _PACKAGE_DIR / 'weights'
UPSTREAM_CONFIG_DIR = Path(mmseg.__file__).parent / '.mim/configs'


def config_path(name: str, directory: Path = CONFIG_DIR) -> str:
    """Return the absolute path of a config under `directory`.

    Args:
        name: A relative path such as 'cenet/NAME.py', or only 'NAME'.
        directory: The directory to search. Defaults to the packaged configs.
    """
    requested = Path(name).as_posix().removeprefix('configs/').removesuffix('.py')
    requested += '.py'
    paths = [path.relative_to(directory).as_posix() for path in directory.rglob('*.py')]
    for path in sorted(paths, key=lambda path: path.startswith('_base_')):
        if requested in (path, Path(path).name):
            return str(directory / path)
    choices = paths if '/' in requested else [Path(path).name for path in paths]
    raise InputError(
        f"There is no config '{name}'.{suggest_closest_match(requested, choices)} "
        f'The packaged configs are in {directory}'
    )


def list_shipped_models() -> dict[str, Path]:
    """Return the checkpoint path of each shipped model, by name."""
    return {path.stem: path for path in sorted(WEIGHTS_DIR.glob('*.pth'))}


def checkpoint_path(name: str | Path) -> Path:
    """Return the file `name` if it exists, and otherwise the shipped model `name`."""
    path = Path(name).expanduser()
    return path if path.is_file() else list_shipped_models().get(str(name), path)
