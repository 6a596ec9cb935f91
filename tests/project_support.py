"""A directory of images and masks, and the commands that a user runs on it."""

import numpy as np
from support import read_image, save_image

IMAGE_SIZE = (40, 56)
SAMPLE_COUNT = 6
_SHORT_RUN = '--cfg-options', 'train_cfg.max_iters=2', 'train_dataloader.batch_size=2'


def write_box_dataset(image_directory, mask_directory):
    """Write grayscale RGB images of one bright box, with masks of 0 and 1."""
    generator = np.random.default_rng(0)
    for index in range(SAMPLE_COUNT):
        mask = np.zeros(IMAGE_SIZE, np.uint8)
        top, left = generator.integers(20), generator.integers(30)
        mask[top : top + 16, left : left + 20] = 1
        gray = 60 + 120 * mask + generator.integers(40, size=mask.shape)
        save_image(image_directory / f'{index}.png', np.dstack([gray] * 3))
        save_image(mask_directory / f'{index}.png', mask)


class Project:
    """The paths under `root`. Each command asserts the exit status `code`."""

    def __init__(self, cli, root):
        self.cli, self.root = cli, root
        self.images, self.masks = root / 'images', root / 'masks'
        self.config, self.work_directory = root / 'custom.py', root / 'work'

    def init(self, *flags, code=0):
        paths = '--images', self.images, '--masks', self.masks, '--out', self.config
        return self.cli('init', *paths, *flags, code=code)

    def run(self, command, *args, code=0):
        return self.cli(
            command, self.config, *args, '--work-dir', self.work_directory, code=code
        )

    def train(self, *overrides, code=0):
        return self.run('train', *_SHORT_RUN, *overrides, code=code)

    def compute_confusion_matrix(self, checkpoint, *flags):
        """Run `test`, and return its pixel counts as rows of strings."""
        self.run('test', checkpoint, *flags)
        paths = self.work_directory.glob('*/confusion_matrix.csv')
        latest = max(paths, key=lambda path: path.stat().st_mtime)
        return [row.split(',')[1:] for row in latest.read_text().splitlines()[1:]]

    def read_split_list(self, split):
        return (self.root / f'custom_{split}.txt').read_text().split()

    def rewrite_files(self, directory, convert, suffix='.png', **save_options):
        """Replace each file in `directory` with the PIL image `convert(pixels)`."""
        for path in list(directory.iterdir()):
            image = convert(read_image(path))
            path.unlink()
            image.save(path.with_suffix(suffix), **save_options)
