"""A model processes an image at its training scale, for any input resolution."""

import cv2
import numpy as np
import pytest
import torch
from inference_support import FORMAT_1, predict_upstream
from mmengine.config import Config
from PIL import ExifTags, Image
from support import parse_miou, read_image, save_image

from mmseg_ext import Predictor, load_model
from mmseg_ext.datasets import RandomScaleCrop
from mmseg_ext.datasets.synthetic import create_textured_street
from mmseg_ext.models import CENet


def enlarge_image(pixels, factor, interpolation=cv2.INTER_CUBIC):
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=interpolation)


def compute_scaled_agreement(large_mask, mask):
    size = mask.shape[::-1]
    reduced = cv2.resize(large_mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return (reduced == mask).mean()


def enlarge_scenes(source, destination, factor, splits=('train', 'val')):
    for split in splits:
        for path in (source / split).iterdir():
            mask = read_image(source / f'{split}annot' / path.name)
            mask = enlarge_image(mask, factor, cv2.INTER_NEAREST_EXACT)
            save_image(destination / f'{split}annot' / path.name, mask)
            image = enlarge_image(read_image(path), factor)
            save_image(destination / split / path.name, image)
    return destination


@pytest.fixture
def predictor(eager_predictor):
    return eager_predictor


def test_predictor_resizes_enlarged_photo(predictor, images):
    actual = predictor(enlarge_image(images[0], 9)).mask
    assert actual.shape == (630, 810)
    assert compute_scaled_agreement(actual, predictor(images[0]).mask) > 0.95


def test_predictor_scales_panorama_and_portrait_by_shorter_edge(predictor, images):
    for image in (np.hstack(images * 2), np.vstack([i[:, :70] for i in images[:2]])):
        actual = predictor(enlarge_image(image, 4)).mask
        assert compute_scaled_agreement(actual, predictor(image).mask) > 0.95


def test_inference_model_follows_stored_policy(predictor, trained_run, images):
    photo = enlarge_image(images[0], 5)
    sample = predict_upstream(load_model(trained_run.checkpoint), photo)
    actual = sample.pred_sem_seg.data[0].byte().numpy()
    assert compute_scaled_agreement(actual, predictor(images[0]).mask) > 0.95


def test_test_command_scores_enlarged_images_at_training_scale(
    run_test_command, trained_run, scenes, tmp_path
):
    data = enlarge_scenes(scenes, tmp_path / 'large', 5, ['val'])
    assert parse_miou(run_test_command(data=data).out) > parse_miou(trained_run.out) - 2


@pytest.mark.parametrize('name', ['cenet-ram-am-camvid', 'enet-camvid'])
def test_shipped_model_does_not_alias_sensor_noise(name):
    predictor = Predictor(name, 'cpu', compile=False)
    image = np.asarray(create_textured_street())
    photo = enlarge_image(image, 5, cv2.INTER_NEAREST)
    noise = np.random.default_rng(0).integers(-25, 26, photo.shape, np.int16)
    actual = predictor((photo + noise).clip(0, 255).astype(np.uint8)).mask
    assert compute_scaled_agreement(actual, predictor(image).mask) > 0.93


@pytest.mark.parametrize('size', [(2, 30000), (30000, 2)])
def test_shipped_model_predicts_thin_strip(size):
    predictor = Predictor('enet-camvid', 'cpu', compile=False)
    assert predictor(np.zeros((*size, 3), np.uint8)).mask.shape == size


@pytest.mark.parametrize('any_way_up', [False, True])
def test_format_1_policy_is_inferred_from_long_side(any_way_up, tmp_path):
    checkpoint = torch.load(FORMAT_1 / 'iter_100.pth')
    dataset = checkpoint['meta']['mmseg_ext']['config']['train_dataloader']['dataset']
    dataset['pipeline'][2]['any_way_up'] = any_way_up
    torch.save(checkpoint, tmp_path / 'model.pth')
    image, expected = (
        read_image(FORMAT_1 / name / '00.png') for name in ('images', 'expected_masks')
    )
    if any_way_up:
        image, expected = np.tile(image, (4, 4, 1)), np.tile(expected, (4, 4))
    else:
        image = enlarge_image(image, 8)
    actual = Predictor(tmp_path / 'model.pth', 'cpu', compile=False)(image).mask
    assert compute_scaled_agreement(actual, expected) > 0.98
    resize = False if any_way_up else 96
    explicit = Predictor(tmp_path / 'model.pth', 'cpu', compile=False, resize=resize)
    np.testing.assert_array_equal(actual, explicit(image).mask)


def run_init(cli, root, *flags, directories=('images', 'masks')):
    images, masks = (root / name for name in directories)
    cli(
        *('init', '--images', images, '--masks', masks, '--device', 'cpu'),
        *('--out', root / 'config.py', *flags),
    )
    cfg = Config.fromfile(root / 'config.py')
    policy = cfg.train_dataloader.dataset.get('input_scale')
    assert policy == cfg.val_dataloader.dataset.get('input_scale')
    return policy


def write_stripes(root, suffix, size, stripe_width, **save_options):
    """Write 5 pairs whose class, a slanted stripe, does not depend on the row."""
    (root / 'images').mkdir()
    generator = np.random.default_rng(0)
    for name in ('ash', 'birch', 'cedar', 'elm', 'fir'):
        mask = np.zeros(size, np.uint8)
        top, bottom = generator.integers(size[1], size=2).tolist()
        cv2.line(mask, (top, 0), (bottom, size[0]), 1, stripe_width)
        save_image(root / 'masks' / f'{name}.png', mask)
        image = cv2.resize(
            generator.integers(256, size=(6, 6, 3), dtype='u1'), size[::-1]
        )
        Image.fromarray(image).save(root / 'images' / f'{name}{suffix}', **save_options)


@pytest.mark.parametrize(
    ('suffix', 'size', 'stripe_width', 'flags', 'expected'),
    [
        ('.jpg', (750, 1000), 80, [], dict(mode='resize', short_side=360)),
        ('.jpg', (750, 1000), 1, [], dict(mode='resize', short_side=750)),
        ('.tif', (750, 1000), 80, [], dict(mode='tile')),
        ('.png', (200, 200), 20, [], dict(mode='tile')),
        ('.jpg', (150, 200), 20, ['--scale', 'tile'], dict(mode='tile')),
        (
            '.png',
            (200, 200),
            20,
            ['--short-side', 96],
            dict(mode='resize', short_side=96),
        ),
    ],
    ids=['photos', 'thin cracks', 'TIFF', 'square tiles', '--scale', '--short-side'],
)
def test_init_chooses_policy(
    cli, tmp_path, suffix, size, stripe_width, flags, expected
):
    write_stripes(tmp_path, suffix, size, stripe_width)
    assert run_init(cli, tmp_path, *flags) == expected


def test_init_detects_camera_by_exif(cli, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = 'Camera'
    write_stripes(tmp_path, '.jpg', (200, 200), 20, exif=exif)
    assert run_init(cli, tmp_path) == dict(mode='resize', short_side=200)


def test_training_and_validation_use_working_resolution(
    cli, scenes, tmp_path, monkeypatch
):
    root = enlarge_scenes(scenes, tmp_path, 8, ['train'])
    policy = run_init(cli, root, directories=('train', 'trainannot'))
    assert policy == dict(mode='resize', short_side=360)

    source_sizes, input_sizes = set(), set()
    transform, forward = RandomScaleCrop.transform, CENet.forward

    def record_source(self, results):
        source_sizes.add((results['img'].shape[:2], results['gt_seg_map'].shape))
        return transform(self, results)

    def record_input(self, x):
        input_sizes.add(tuple(x.shape[2:]))
        return forward(self, x)

    monkeypatch.setattr(RandomScaleCrop, 'transform', record_source)
    monkeypatch.setattr(CENet, 'forward', record_input)
    cli(
        *('train', root / 'config.py', '--work-dir', root / 'work', '--cfg-options'),
        *('train_cfg.max_iters=1', 'train_dataloader.batch_size=2'),
    )
    assert source_sizes == {((360, 463), (360, 463))}
    assert input_sizes == {(192, 192), (360, 463)}
    assert load_model(root / 'work/iter_1.pth').scale_policy.to_config() == policy
