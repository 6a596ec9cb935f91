from .dafm import DAFMDecoder
from .ram import RAMNeck

__all__ = ['DAFMDecoder', 'RAMNeck']
