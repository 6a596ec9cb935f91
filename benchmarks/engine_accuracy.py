"""Compare the CamVid val mIoU of each backend with that of `inference_model`."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from mmseg_ext import Predictor, load_model
from mmseg_ext.datasets import CamVidDataset
from mmseg_ext.evaluation.confusion_matrix import compute_confusion_matrix
from mmseg_ext.export.onnx import export_onnx
from mmseg_ext.io.image_sources import read_rgb

# isort: split
from mmseg.apis import inference_model

CLASS_COUNT, IGNORE_INDEX = 11, 255


def read_split(data_root, split, stride=1):
    """Return every `stride`-th RGB image of `split`, and their class ids."""
    data_prefix = dict(img_path=split, seg_map_path=f'{split}annot')
    dataset = CamVidDataset(data_root=data_root, data_prefix=data_prefix)
    samples = [dataset.get_data_info(i) for i in range(0, len(dataset), stride)]
    images = [read_rgb(sample['img_path'], None) for sample in samples]
    return images, [dataset.mask_reader.read_class_ids(sample) for sample in samples]


def iter_backends(model, directory, calibration_images):
    """Yield the name of each backend, and its function from an image to a mask."""

    def predict_upstream(image):
        result = inference_model(model, image[..., ::-1].copy())
        return result.pred_sem_seg.data[0].byte().numpy()

    yield 'inference_model', predict_upstream
    predictors = {'eager': Predictor(model, compile=False), 'tuned': Predictor(model)}
    for name, int8 in (('float32.onnx', False), ('int8.onnx', True)):
        export_onnx(model, directory / name, images=calibration_images, int8=int8)
        predictors[name] = Predictor(directory / name)
    for name, predictor in predictors.items():
        predictor.warmup(calibration_images[0].shape[:2])
        yield f'{name} ({predictor.engine})', lambda x, p=predictor: p(x).mask


def compute_miou(masks, labels):
    counts = compute_confusion_matrix(masks, labels, CLASS_COUNT, IGNORE_INDEX).double()
    iou = counts.diag() / (counts.sum(0) + counts.sum(1) - counts.diag())
    return 100 * iou.nanmean()


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkpoint')
    parser.add_argument('--data-root', default='data/camvid')
    args = parser.parse_args()
    images, labels = read_split(args.data_root, 'val')
    labels = torch.from_numpy(np.stack(labels))
    calibration_images, _ = read_split(args.data_root, 'train', stride=12)
    model, reference_masks = load_model(args.checkpoint), None
    print(f'{"":30}{"mIoU":>8}{"agreement":>12}{"ms":>8}')
    with tempfile.TemporaryDirectory() as directory:
        for name, predict in iter_backends(model, Path(directory), calibration_images):
            start_time = time.perf_counter()
            masks = [predict(image) for image in images]
            mean_ms = 1000 * (time.perf_counter() - start_time) / len(images)
            masks = torch.from_numpy(np.stack(masks))
            if reference_masks is None:
                reference_masks = masks
            agreement = (masks == reference_masks).double().mean()
            miou = compute_miou(masks, labels)
            print(f'{name:30}{miou:8.2f}{agreement:12.3%}{mean_ms:8.1f}', flush=True)
