from .enet_head import ENetHead
from .hanet_heads import HANetAuxHead, HANetDeepLabHead
from .ma_aspp_head import MAASPPHead
from .ram_am_head import RAMAMHead

__all__ = ['ENetHead', 'HANetAuxHead', 'HANetDeepLabHead', 'MAASPPHead', 'RAMAMHead']
