"""Process-wide Pillow settings."""

import warnings

from PIL import Image


def ignore_large_image_warning() -> None:
    """Silence the warning at half of the pixel limit. The limit still applies."""
    warnings.filterwarnings('ignore', category=Image.DecompressionBombWarning)
