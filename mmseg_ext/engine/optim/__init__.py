from .cpu_amp import CpuAmpOptimWrapper
from .muon import MuonAdamW
from .schedulers import WarmupPolyLR

__all__ = ['CpuAmpOptimWrapper', 'MuonAdamW', 'WarmupPolyLR']
