"""Measure the CPU time per Cityscapes sample, with and without the cache."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from setups import DATASETS, create_pipeline
from train_speed import copy_cityscapes

from mmseg_ext.datasets.loading.cache_builder import build_cache

# isort: split
from mmengine.registry import init_default_scope
from mmseg.datasets import CityscapesDataset

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--data', type=Path, default=Path('data'), help='the parent of cityscapes/'
    )
    parser.add_argument('--frames', type=int, default=60)
    args = parser.parse_args()
    init_default_scope('mmseg')
    cv2.setNumThreads(0)
    np.random.seed(0)
    _, (images, masks), _, scale, crop = DATASETS['cityscapes']
    with tempfile.TemporaryDirectory() as directory:
        os.environ['MMSEG_EXT_CACHE'] = f'{directory}/cache'
        root = copy_cityscapes(
            args.data / 'cityscapes', Path(directory, 'data'), args.frames
        )
        for setup in ('stock', 'ours'):
            steps = create_pipeline(setup, scale, crop, gated=False)
            dataset = CityscapesDataset(
                data_root=str(root),
                data_prefix=dict(img_path=images, seg_map_path=masks),
                pipeline=[
                    s for s in steps if not s['type'].startswith(('Photo', 'Pack'))
                ],
            )
            if setup == 'ours':
                build_cache(dataset)
            start = time.process_time()
            for index in range(len(dataset)):
                dataset[index]
            seconds = (time.process_time() - start) / len(dataset)
            print(f'{setup:6}{1000 * seconds:6.1f} ms')
