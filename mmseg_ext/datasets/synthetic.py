"""Street-like scenes with CamVid's classes and layout, for the demo and the tests."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from .camvid import COLORS

_CLASS_IDS = {name: index for index, name in enumerate(COLORS)}
_TYPICAL_RGB = {
    'sky': (150, 190, 235),
    'building': (165, 120, 100),
    'pole': (45, 45, 50),
    'road': (85, 85, 92),
    'pavement': (175, 170, 160),
    'tree': (55, 125, 55),
    'sign': (235, 205, 50),
    'fence': (110, 75, 35),
    'car': (50, 75, 175),
    'pedestrian': (205, 55, 60),
    'bicyclist': (45, 185, 180),
}
# The base color, the noise's standard deviation, and its cell size in pixels.
_SURFACES = {
    'sky': ((255, 255, 255), 0, (60, 120)),
    'building': ((105, 92, 82), 22, (22, 12)),
    'pole': ((35, 36, 38), 3, (40, 4)),
    'road': ((82, 85, 90), 3, (4, 30)),
    'pavement': ((112, 108, 105), 8, (2, 10)),
    'tree': ((52, 62, 42), 24, (3, 3)),
    'sign': ((190, 50, 45), 30, (5, 8)),
    'fence': ((70, 64, 55), 25, (30, 2)),
    'car': ((35, 45, 75), 35, (7, 25)),
    'pedestrian': ((38, 34, 40), 18, (14, 8)),
    'bicyclist': ((36, 40, 48), 18, (14, 8)),
}


class _Scene:
    """An image and its mask, painted together. Coordinates are in [0, 1]."""

    def __init__(self, size: tuple[int, int], rng: np.random.Generator) -> None:
        self.rng = rng
        self.image = Image.new('RGB', size[::-1])
        self.mask = Image.new('L', size[::-1])

    def paint_shape(self, name: str, shape: str, *points: tuple[float, float]) -> None:
        rgb = np.clip(self.rng.normal(_TYPICAL_RGB[name], 12), 0, 255).astype(int)
        pixels = [(x * self.image.width, y * self.image.height) for x, y in points]
        for layer, fill in ((self.image, tuple(rgb)), (self.mask, _CLASS_IDS[name])):
            getattr(ImageDraw.Draw(layer), shape)(pixels, fill=fill)

    def paint_object(
        self, name: str, shape: str, x: float, base: float, width: float, height: float
    ) -> None:
        """Paint a shape whose bottom center is at (x, base)."""
        self.paint_shape(
            name, shape, (x - width / 2, base - height), (x + width / 2, base)
        )


def _paint_background(scene: _Scene, horizon: float, center: float) -> None:
    uniform = scene.rng.uniform
    scene.paint_shape('sky', 'rectangle', (0, 0), (1, horizon))
    scene.paint_shape('pavement', 'rectangle', (0, horizon), (1, 1))
    far_edge = (center - 0.06, horizon), (center + 0.06, horizon)
    scene.paint_shape('road', 'polygon', *far_edge, (1.1, 1), (-0.1, 1))
    for x in uniform(0, 1, 6):
        scene.paint_object('building', 'rectangle', x, horizon, *uniform(0.12, 0.38, 2))
    for x in uniform(0, 1, 3):
        scene.paint_object(
            'tree', 'ellipse', x, horizon, uniform(0.08, 0.15), uniform(0.2, 0.3)
        )
    scene.paint_object('fence', 'rectangle', uniform(0, 1), horizon + 0.01, 0.25, 0.07)


def _paint_traffic(scene: _Scene, horizon: float, center: float) -> None:
    rng = scene.rng
    class_names = rng.permutation(
        ['car', 'car', 'bicyclist', 'pedestrian', 'pole', 'pole']
    )
    proximities = np.sort(rng.uniform(0.2, 0.75, 6))
    for name, proximity in zip(class_names, proximities, strict=True):
        base, size = horizon + proximity * (1 - horizon), 0.4 + proximity
        is_on_road = name in ('car', 'bicyclist')
        offset = rng.uniform(-0.7, 0.7) if is_on_road else rng.choice([-1.1, 1.1])
        x = center + proximity * (0.5 - center) + offset * (0.06 + 0.54 * proximity)
        if name == 'car':
            scene.paint_object(name, 'rectangle', x, base, 0.2 * size, 0.1 * size)
            scene.paint_object(
                name, 'ellipse', x, base - 0.04 * size, 0.15 * size, 0.13 * size
            )
        elif name == 'pole':
            scene.paint_object(name, 'rectangle', x, base, 0.02 * size, 0.4 * size)
            scene.paint_object(
                'sign', 'ellipse', x, base - 0.36 * size, 0.08 * size, 0.1 * size
            )
        else:
            scene.paint_object(name, 'ellipse', x, base, 0.055 * size, 0.2 * size)
            scene.paint_object(
                name, 'ellipse', x, base - 0.19 * size, 0.04 * size, 0.05 * size
            )


def _draw_scene(size: tuple[int, int], rng: np.random.Generator) -> _Scene:
    scene = _Scene(size, rng)
    horizon, center = rng.uniform(0.4, 0.55), rng.uniform(0.35, 0.65)
    _paint_background(scene, horizon, center)
    _paint_traffic(scene, horizon, center)
    return scene


def create_textured_street(
    seed: int = 1, size: tuple[int, int] = (360, 480)
) -> Image.Image:
    """Draw a textured RGB scene of `size` (H, W), for models trained on photographs."""
    rng = np.random.default_rng(seed)
    mask, pixels = np.asarray(_draw_scene(size, rng).mask), np.zeros((*size, 3))
    for name, (rgb, deviation, cell_size) in _SURFACES.items():
        cells = rng.normal(0, deviation, np.floor_divide(size, cell_size) + 1)
        texture = cv2.resize(cells, size[::-1], interpolation=cv2.INTER_NEAREST)
        is_class = mask == _CLASS_IDS[name]
        pixels[is_class] = texture[is_class, None] + rgb
    blurred = cv2.GaussianBlur(pixels + rng.normal(0, 2, (*size, 1)), (3, 3), 0.7)
    return Image.fromarray(blurred.clip(0, 255).astype(np.uint8))


def write_street_scenes(
    root: str | Path,
    train: int = 96,
    val: int = 12,
    size: tuple[int, int] = (192, 256),
    seed: int = 0,
) -> None:
    """Write a dataset that `CamVidDataset` reads. `size` is (height, width)."""
    rng = np.random.default_rng(seed)
    for split, count in (('train', train), ('val', val)):
        images, masks = Path(root, split), Path(root, f'{split}annot')
        images.mkdir(parents=True, exist_ok=True)
        masks.mkdir(exist_ok=True)
        for index in range(count):
            scene = _draw_scene(size, rng)
            pixels = cv2.GaussianBlur(np.asarray(scene.image, np.float32), (3, 3), 0.6)
            pixels = pixels * rng.uniform(0.8, 1.1) + rng.normal(0, 6, pixels.shape)
            name = f'scene_{split}_{index:03}.png'
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(images / name)
            scene.mask.save(masks / name)
