"""Patches and private-attribute accessors for the upstream stack."""

# MMSeg does not import until it is patched.
from . import patches

# isort: split
from . import normalization

__all__ = ['normalization', 'patches']
