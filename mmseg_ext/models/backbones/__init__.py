from .enet import CENet, ENet
from .timm import TimmFeatures

__all__ = ['CENet', 'ENet', 'TimmFeatures']
