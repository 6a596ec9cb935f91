"""Connect the ranks of a job, prepare a model for DDP, and reduce a flag."""

import itertools
import os
import socket
import struct
import sys
from contextlib import suppress
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import get_world_size, init_dist, is_distributed
from mmengine.model import revert_sync_batchnorm
from mmengine.utils.dl_utils import set_multi_processing
from timm.layers.norm_act import convert_sync_batchnorm
from torch import nn

from ..compat.overrides import skip_cuda_device_selection
from ..compat.runner_state import get_job_store

_SIOCGIFADDR = 0x8915


def initialize_process_group(launcher: str, env_cfg: dict[str, Any]) -> None:
    """Create the default process group, unless it exists or `launcher` is 'none'."""
    if launcher == 'none' or is_distributed():
        return
    # Otherwise `init_dist` selects 'spawn', and the runner warns when it resets that.
    set_multi_processing(**env_cfg.get('mp_cfg', {}), distributed=True)
    dist_cfg = env_cfg.get('dist_cfg', {})
    if get_device() != 'cpu':
        init_dist(launcher, **dist_cfg)
        return
    if sys.platform == 'linux' and (interface := _find_master_interface()):
        os.environ.setdefault('GLOO_SOCKET_IFNAME', interface)
    with skip_cuda_device_selection():
        init_dist(launcher, **{**dist_cfg, 'backend': 'gloo'})


def _find_master_interface() -> str | None:
    """Return the network interface that routes to MASTER_ADDR, unless it is loopback.

    Gloo listens on the host name's address, which on Debian is 127.0.1.1.
    """
    import fcntl

    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        # Connecting a UDP socket selects a route, and sends nothing.
        probe.connect((os.environ.get('MASTER_ADDR', '127.0.0.1'), 1))
        address = socket.inet_aton(probe.getsockname()[0])
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                request = struct.pack('40s', name.encode())
                if fcntl.ioctl(probe, _SIOCGIFADDR, request)[20:24] == address:
                    return None if name == 'lo' else name
    return None


def convert_batch_norms(model: nn.Module, *, synchronize: bool) -> nn.Module:
    """Convert the batch norms of `model` to SyncBN, or back if not `synchronize`."""
    # MMEngine's conversion to SyncBN drops the activation inside timm's norm layers.
    convert = convert_sync_batchnorm if synchronize else revert_sync_batchnorm
    converted: nn.Module = convert(model)
    return converted


def get_cpu_wrapper_config(
    cfg: Config, wrapper_cfg: dict[str, Any] | None
) -> dict[str, Any]:
    """Return `wrapper_cfg`, or MMEngine's default DDP settings, without a GPU."""
    return {
        'find_unused_parameters': cfg.get('find_unused_parameters', False),
        **(wrapper_cfg or {'broadcast_buffers': False}),
        'device_ids': None,
    }


class FlagReducer:
    """Compute the logical OR of a flag over all ranks, through the job's store.

    The store is already connected and runs on the host, so this needs no other
    process group and never waits for a GPU.
    """

    _instance_ids = itertools.count()

    def __init__(self) -> None:
        self._prefix = f'mmseg_ext/flag/{next(self._instance_ids)}'
        self._round = 0

    def reduce_flag(self, flag: bool) -> bool:
        """Return whether `flag` is true on any rank. All ranks must call this."""
        if not is_distributed():
            return flag
        store = get_job_store(self._prefix)
        world_size = get_world_size()
        self._round += 1
        # One atomic counter holds both the flag count and the arrival count.
        base = world_size + 1
        total = store.add(f'count/{self._round}', base + 1 if flag else 1)
        flag_count, arrival_count = divmod(total, base)
        if arrival_count == world_size:
            # Every rank has arrived, so each has read the previous result.
            store.delete_key(f'count/{self._round}')
            store.delete_key(f'result/{self._round - 1}')
            store.set(f'result/{self._round}', str(flag_count))
            return bool(flag_count)
        return int(store.get(f'result/{self._round}')) > 0
