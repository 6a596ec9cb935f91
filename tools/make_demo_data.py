"""Generate street-like scenes in CamVid's layout, and one for the shipped model."""

import argparse
from pathlib import Path

from mmseg_ext.datasets.synthetic import create_textured_street, write_street_scenes

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', help='the output directory')
    directory = Path(parser.parse_args().directory)
    write_street_scenes(directory)
    create_textured_street().save(directory / 'street.png')
