"""Measure the throughput of `mmseg-ext predict` and of each of its stages."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from mmseg_ext import Predictor
from mmseg_ext.io.image_writing import save_overlay
from mmseg_ext.io.video import read_video
from mmseg_ext.runtime.concurrency import map_in_streams


def measure_throughput(items):
    start_time = time.perf_counter()
    return sum(1 for _ in items) / (time.perf_counter() - start_time)


def run_predict_command(*args):
    """Return the total seconds, and the printed throughput, which excludes startup."""
    start_time = time.perf_counter()
    argv = [sys.executable, '-m', 'mmseg_ext', 'predict', *map(str, args)]
    output = subprocess.run(argv, check=True, capture_output=True, text=True).stdout
    seconds = time.perf_counter() - start_time
    return seconds, float(re.search(r'([\d.]+) images/s', output)[1])


def write_inputs(source_directory, directory, size, image_count):
    """Write `images/` and `video.mp4` under `directory`, and return the image paths."""
    paths = sorted(source_directory.iterdir())
    frames = [cv2.resize(cv2.imread(path), size[::-1]) for path in paths]
    codec = cv2.VideoWriter.fourcc(*'mp4v')
    video = cv2.VideoWriter(directory / 'video.mp4', codec, 30, size[::-1])
    (directory / 'images').mkdir()
    for index in range(image_count):
        cv2.imwrite(directory / f'images/{index}.jpg', frames[index % len(frames)])
        video.write(frames[index % len(frames)])
    video.release()
    return sorted(directory.glob('images/*'))


def measure_stages(predictor, files, directory):
    """Return the images per second of each stage in isolation."""
    results = predictor(files[:100])
    images = [result.image for result in results] * 3
    on_cpu = predictor.device == 'cpu'

    def write_outputs(index):
        results[index].save_mask(directory / f'stage/{index}.png')
        save_overlay(results[index].overlay(), directory / f'stage/{index}.jpg')

    return {
        'decoding images': measure_throughput(
            map_in_streams(predictor.read_image, files, on_cpu=on_cpu)
        ),
        'decoding video': measure_throughput(read_video(directory / 'video.mp4')),
        # The faster of concurrent and sequential calls.
        'network': max(
            measure_throughput(predictor.stream(images)),
            measure_throughput(map(predictor, images)),
        ),
        'writing': measure_throughput(
            map_in_streams(write_outputs, range(len(results)), on_cpu=on_cpu)
        ),
    }


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkpoint')
    parser.add_argument('--images', type=Path, default=Path('data/camvid/val'))
    parser.add_argument('--size', type=int, nargs=2, default=(512, 1024))
    parser.add_argument('--count', type=int, default=500)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        files = write_inputs(args.images, directory, args.size, args.count)
        predictor = Predictor(args.checkpoint)
        predictor.warmup(args.size)
        stages = measure_stages(predictor, files, directory)
        for stage, throughput in stages.items():
            print(f'{stage:24}{throughput:8.1f} images/s in isolation')
        output_flags = '--out', directory / 'out'
        for source in ('images', 'video.mp4'):
            seconds, throughput = run_predict_command(
                args.checkpoint, directory / source, *output_flags
            )
            ratio = throughput / min(stages.values())
            print(
                f'{source:24}{throughput:8.1f} images/s, {ratio:.0%} of the slowest '
                f'stage; {seconds:.1f} s in total'
            )
        seconds, _ = run_predict_command(
            args.checkpoint, files[0], *output_flags, '--no-compile'
        )
        print(f'one image, including startup: {seconds:.1f} s')
