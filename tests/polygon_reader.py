"""A minimal `AnnotationReader` for LabelMe polygons, which tests register."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mmseg_ext.datasets.annotations.pairing import pair_files
from mmseg_ext.datasets.samples import DatasetLayout, SampleIndex
from mmseg_ext.errors import InputError
from mmseg_ext.io.mask_decoding import DecodedMask


class PolygonReader:
    def list_samples(self, layout: DatasetLayout) -> SampleIndex:
        return pair_files(layout, default_suffixes=['.json'])

    def read_class_names(self, annotation_paths: Sequence[str]) -> list[str]:
        documents = (json.loads(Path(path).read_bytes()) for path in annotation_paths)
        labels = {shape['label'] for doc in documents for shape in doc['shapes']}
        return ['background', *sorted(labels - {'background'})]

    def read_mask(
        self, annotation_path: str, image_path: str, class_names: Sequence[str]
    ) -> DecodedMask:
        document = json.loads(Path(annotation_path).read_bytes())
        values = np.zeros((document['imageHeight'], document['imageWidth']), np.uint8)
        for shape in document['shapes']:
            if shape['label'] not in class_names:
                raise InputError(
                    f'{annotation_path} has the label {shape["label"]!r}, which is not '
                    f'one of {class_names}. Add it to metainfo.classes.'
                )
            points = np.round(shape['points']).astype(np.int32)
            cv2.fillPoly(values, [points], (class_names.index(shape['label']),))
        return DecodedMask(values)
