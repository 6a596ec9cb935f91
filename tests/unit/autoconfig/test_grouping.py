import cv2
import numpy as np

from mmseg_ext.autoconfig.grouping import SampleSummary, group_samples


def test_group_samples_joins_copies_with_other_exposure_and_orientation():
    generator = np.random.default_rng(0)
    originals = [
        cv2.resize(generator.uniform(90, 150, (6, 6)), (32, 32)) for _ in range(12)
    ]
    darker = [0.8 * image[:, ::-1] for image in originals]
    brighter = [1.2 * image + 10 for image in originals]
    samples = [
        SampleSummary(str(index), str(index), image.astype(np.uint8), np.ones(2))
        for index, image in enumerate([*originals, *darker, *brighter])
    ]
    names = [f'{series}{index}' for series in 'abc' for index in range(12)]
    groups = group_samples(names, samples).groups.reshape(3, 12)
    assert len(set(groups[0])) == 12
    assert (groups == groups[0]).all()
