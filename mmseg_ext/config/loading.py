"""Load a config, and prepare it for a run."""

import ast
import os
import re
from collections.abc import Mapping
from pathlib import Path

from mmengine.config import Config

from ..errors import InputError
from ..packaged import UPSTREAM_CONFIG_DIR, config_path
from .evaluation_set import inherit_test_set, mirror_val_overrides
from .inference import read_slide_settings
from .overrides import apply_overrides
from .traversal import DATALOADER_KEYS, get_type_name, iter_dataset_configs

_CONFIG_SUFFIXES = ('.py', '.json', '.yaml', '.yml')


def read_config_file(name: str | Path) -> Config:
    """Read the config `name`: a path, a packaged config's name, or 'mmseg::NAME'."""
    path = str(name)
    if path.startswith('mmseg::'):
        path = config_path(path.removeprefix('mmseg::'), UPSTREAM_CONFIG_DIR)
    elif not Path(path).is_file():
        path = config_path(path)
    if Path(path).suffix not in _CONFIG_SUFFIXES:
        raise InputError(
            f'{path} is not a config: its suffix must be one of '
            f'{", ".join(_CONFIG_SUFFIXES)}. Check the order of the arguments.'
        )
    try:
        cfg = Config.fromfile(path)
        inherit_test_set(cfg)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f'{path} or one of its bases is not UTF-8. Save it as UTF-8.'
        ) from error
    # A config is Python code, so it can raise any exception.
    except Exception as error:
        cause = error.__cause__ or error
        message = f'Cannot read the config {path}: {type(cause).__name__}: {cause}'
        if isinstance(cause, ImportError):
            message += '. Install that module, or add its directory to PYTHONPATH.'
        raise InputError(message) from error
    return cfg


def load_config_with_overrides(
    name: str | Path,
    overrides: Mapping[str, object] | None = None,
    data_root: str | Path | None = None,
) -> Config:
    """Read the config `name`, then apply `overrides` and `data_root`.

    Args:
        name: As for `read_config_file`.
        overrides: Values by dotted key, such as `{'train_cfg.max_iters': 500}`. A key
            that would have no effect raises `InputError`.
        data_root: The root directory of every dataset in the config.
    """
    cfg = read_config_file(name)
    overrides = mirror_val_overrides(cfg, overrides or {})
    overridden_root = overrides.pop('data_root', None)
    if unused_root := _find_unused_data_root(cfg):
        _set_data_root(cfg, unused_root)
    apply_overrides(cfg, overrides)
    if requested_root := data_root or overridden_root:
        root = Path(str(requested_root)).expanduser().absolute()
        if not root.is_dir():
            raise InputError(f'data_root must be an existing directory, got {root}.')
        _set_data_root(cfg, str(root))
    read_slide_settings((cfg.get('model') or {}).get('test_cfg'))
    pad_for_unet(cfg)
    return cfg


def load_run_config(
    name: str | Path,
    overrides: Mapping[str, object] | None = None,
    *,
    data_root: str | Path | None = None,
    work_dir: str | Path | None = None,
    launcher: str = 'none',
) -> Config:
    """Load a config as `load_config_with_overrides` does, ready for the runner.

    Args:
        work_dir: The output directory. Defaults to the config's `work_dir`, or else
            to `work_dirs/CONFIG`.
        launcher: 'none', 'pytorch', 'slurm' or 'mpi'.
    """
    cfg = load_config_with_overrides(name, overrides, data_root)
    for dataloader in filter(None, map(cfg.get, DATALOADER_KEYS)):
        if not dataloader.get('num_workers'):
            dataloader.pop('persistent_workers', None)
    cfg.launcher = launcher
    default_work_dir = cfg.get('work_dir') or f'work_dirs/{Path(cfg.filename).stem}'
    cfg.work_dir = os.path.expanduser(str(work_dir or default_work_dir))
    cfg.setdefault('default_scope', 'mmseg')
    cfg.setdefault('runner_type', 'SegRunner')
    return cfg


def require_keys(cfg: Config, purpose: str, *keys: str) -> None:
    """Raise `InputError` unless `cfg` has all `keys`, which `purpose` requires."""
    if missing := [key for key in keys if cfg.get(key) is None]:
        raise InputError(
            f'{cfg.filename} has no {", ".join(missing)}, which {purpose} requires. '
            'Add the missing keys, or inherit from a complete config.'
        )


def pad_for_unet(cfg: Config) -> None:
    """Pad test inputs to a multiple of the stride, which MMSeg's UNet requires."""
    model = cfg.get('model') or {}
    backbone = model.get('backbone') or {}
    preprocessor = model.get('data_preprocessor')
    if (
        get_type_name(backbone) == 'UNet'
        and (model.get('test_cfg') or {}).get('mode', 'whole') == 'whole'
        and preprocessor
        and not preprocessor.get('test_cfg')
    ):
        stride = 2 ** (backbone.get('num_stages', 5) - 1)
        preprocessor['test_cfg'] = dict(size_divisor=stride)


def _set_data_root(cfg: Config, data_root: str) -> None:
    cfg.data_root = data_root
    for key in DATALOADER_KEYS:
        for dataset in iter_dataset_configs(cfg.get(key) or {}):
            dataset['data_root'] = data_root


def _find_unused_data_root(cfg: Config) -> str | None:
    """Return a `data_root` that the file assigns and never reads, if it has one.

    MMEngine evaluates the base configs first, so it would ignore that assignment.
    """
    if not cfg.filename.endswith('.py') or 'data_root' not in cfg:
        return None
    code = ast.unparse(ast.parse(Path(cfg.filename).read_bytes()))
    is_assigned = any(line.startswith('data_root = ') for line in code.splitlines())
    is_unused = is_assigned and len(re.findall(r'\bdata_root\b', code)) == 1
    return cfg.data_root if is_unused else None
