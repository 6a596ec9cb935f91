"""A plan keeps related images in one split, and follows a specified split."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from mmseg.registry import DATASETS
from PIL import Image
from support import save_image

from mmseg_ext import InputError
from mmseg_ext.autoconfig import create_plan, write_plan
from mmseg_ext.autoconfig.grouping import SampleSummary
from mmseg_ext.autoconfig.split import split_samples
from mmseg_ext.autoconfig.split_choice import SPLITS


def create_sample(seed, offset=0, size=64):
    """Return a smooth image and its mask, from a camera that panned by `offset`."""
    generator = np.random.default_rng(seed)
    texture = generator.integers(256, size=(6, 18, 3), dtype=np.uint8)
    scene = cv2.resize(texture, (3 * size, size), interpolation=cv2.INTER_CUBIC)
    image = scene[:, offset : offset + size]
    return image, (image[..., 0] > 128).astype(np.uint8)


def write_sample(root, name, sample):
    for directory, pixels in zip(('images', 'masks'), sample, strict=True):
        save_image(root / directory / f'{name}.png', pixels)


def move_to_subdirectories(options, get_subdirectory):
    for path in [*options.images.iterdir(), *options.masks.iterdir()]:
        (directory := path.parent / get_subdirectory(int(path.stem))).mkdir(
            exist_ok=True
        )
        path.rename(directory / path.name)


def plan_split_names(options):
    """Return the sample names of the train split and of the val split."""
    return [set(index.names) for index in create_plan(options).split.indexes.values()]


def build_planned_datasets(options, **arguments):
    """Write the plan's lists, and build both splits from the keys of its config."""
    plan = create_plan(options)
    write_plan(plan)
    common = dict(
        type='FolderDataset',
        data_root=str(plan.scan.data_root),
        metainfo=plan.labels.metadata._asdict(),
        class_ids=plan.labels.class_ids,
        **plan.split.shared_keys,
        **arguments,
    )
    return [DATASETS.build(common | plan.split.split_keys[s]) for s in SPLITS]


@pytest.mark.parametrize('is_numbered_consecutively', [False, True])
def test_split_keeps_each_video_together(
    empty_options, tmp_path, is_numbered_consecutively
):
    videos = {}
    for video, frame in np.ndindex(5, 10):
        name = f'v{video}_{frame}'
        if is_numbered_consecutively:
            name = str(10 * video + frame)
        write_sample(tmp_path, name, create_sample(video, offset=2 * frame))
        videos[name] = video
    train, val = plan_split_names(empty_options)
    assert (len(train), len(val)) == (40, 10)
    assert len({videos[name] for name in val}) == 1


def test_split_holds_out_end_of_single_video(empty_options, tmp_path):
    for frame in range(50):
        write_sample(tmp_path, frame, create_sample(0, offset=frame))
    train, val = ({*map(int, names)} for names in plan_split_names(empty_options))
    assert max(train) + 1 < min(val)
    assert 8 <= len(val) <= 12
    assert len(train) > 30


def test_split_keeps_modified_copies_with_original(empty_options, tmp_path):
    for index in range(12):
        image, mask = create_sample(index)
        write_sample(tmp_path, f'{index}', (image, mask))
        write_sample(tmp_path, f'mirrored{index}', (image[:, ::-1], mask[:, ::-1]))
        resized = [cv2.resize(pixels, (96, 96)) for pixels in (image, mask)]
        write_sample(tmp_path, f'resized{index}', resized)
        Image.fromarray(image).save(tmp_path / f'images/saved{index}.jpg', quality=60)
        save_image(tmp_path / f'masks/saved{index}.png', mask)
    train, val = (
        {''.join(filter(str.isdigit, name)) for name in names}
        for names in plan_split_names(empty_options)
    )
    assert not train & val
    assert len(val) in (2, 3)


def test_split_is_seeded_and_keeps_copies_together(options):
    for name in 'abcdef':
        for directory in (options.images, options.masks):
            shutil.copy(directory / f'{ord(name) % 2}.png', directory / f'{name}.png')
    val_splits = []
    for seed in (0, 1, 0):
        train, val = plan_split_names(replace(options, seed=seed, val_share=0.5))
        for copies in ({*'0bdf'}, {*'1ace'}):
            assert copies <= train or copies <= val
        assert len(train | val) == 12
        val_splits.append(val)
    assert val_splits[0] == val_splits[2] != val_splits[1]


def test_split_keeps_assignments_when_images_are_added(empty_options, tmp_path):
    previous = [set(), set()]
    for count in (6, 11, 30):
        for index in range(count):
            write_sample(tmp_path, index, create_sample(index))
        plan = create_plan(replace(empty_options, out=tmp_path / 'run/config.py'))
        write_plan(plan)
        shutil.rmtree(tmp_path / 'run')
        current = [set(index.names) for index in plan.split.indexes.values()]
        assert all(old <= new for old, new in zip(previous, current, strict=True))
        previous = current
    assert 5 <= len(previous[1]) <= 7
    assert sum(map(len, previous)) == 30


def test_split_keeps_pages_of_stack_together(empty_options, tmp_path):
    for stack in range(5):
        pages = zip(*(create_sample(5 * stack + i) for i in range(5)), strict=True)
        for directory, pixels in zip(('images', 'masks'), pages, strict=True):
            (tmp_path / directory).mkdir(exist_ok=True)
            tifffile.imwrite(tmp_path / f'{directory}/{stack}.tif', np.stack(pixels))
    pipeline = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
    train, val = build_planned_datasets(empty_options, pipeline=pipeline)
    assert (len(train), len(val)) == (20, 5)
    stack = int(Path(val[0]['img_path']).name[0])
    for page in range(5):
        image, mask = create_sample(5 * stack + page)
        np.testing.assert_array_equal(val[page]['img'][..., ::-1], image)
        np.testing.assert_array_equal(val[page]['gt_seg_map'], mask)

    tifffile.imwrite(tmp_path / 'masks/0.tif', np.zeros((2, 64, 64), np.uint8))
    with pytest.raises(InputError, match=r'0\.tif has 5 pages'):
        create_plan(replace(empty_options, out=tmp_path / 'second.py'))


def test_split_holds_out_entire_subdirectory(options):
    move_to_subdirectories(options, lambda index: f'patient{index // 2}')
    first, second = plan_split_names(options)[1]
    assert first.split('/')[0] == second.split('/')[0]


@pytest.mark.parametrize('seed', range(6))
def test_split_joins_subdirectories_with_common_image(seed):
    thumbnails = iter(np.random.randint(256, size=(8, 32, 32), dtype=np.uint8))
    names = [f'{directory}/{index}' for directory in 'abcd' for index in range(2)]
    samples = {n: SampleSummary(n, n, next(thumbnails), np.ones(2)) for n in names}
    samples['b/0'] = samples['a/0']
    assignments, description = split_samples(samples, 0.5, seed, {})
    assert 'by subdirectory' in description
    assert assignments['a/1'] == assignments['b/1']


@pytest.mark.parametrize('source', ['list', 'subdirectories', 'val_images'])
def test_split_follows_specified_source(options, tmp_path, source):
    if source == 'list':
        (tmp_path / 'val.txt').write_text('0\n1\n2\n3\n')
        options = replace(options, val_list=tmp_path / 'val.txt')
    else:
        move_to_subdirectories(options, lambda index: 'val' if index < 4 else 'train')
    if source == 'val_images':
        options = replace(
            options,
            images=options.images / 'train',
            masks=options.masks / 'train',
            val_images=options.images / 'val',
            val_masks=options.masks / 'val',
        )
    assert [len(dataset) for dataset in build_planned_datasets(options)] == [2, 4]


def test_split_skips_unlisted_files_when_both_lists_are_specified(options, tmp_path):
    (options.images / '5.png').write_bytes(b'')
    train_list, val_list = tmp_path / 'train.txt', tmp_path / 'val.txt'
    train_list.write_text('0\n1\n')
    val_list.write_text('2\n')
    options = replace(options, train_list=train_list, val_list=val_list)
    assert plan_split_names(options) == [{'0', '1'}, {'2'}]


@pytest.mark.parametrize('suffix', ['.png', '.jpg'])
def test_split_rejects_training_image_in_val_directory(empty_options, tmp_path, suffix):
    for index in range(8):
        root = tmp_path / 'val' if index > 4 else tmp_path
        write_sample(root, index, create_sample(index))
    image, mask = create_sample(0)
    Image.fromarray(image).save(tmp_path / f'val/images/copy{suffix}', quality=90)
    save_image(tmp_path / 'val/masks/copy.png', mask)
    val = dict(val_images=tmp_path / 'val/images', val_masks=tmp_path / 'val/masks')
    with pytest.raises(InputError, match=f'overlaps.*copy{suffix}'):
        create_plan(replace(empty_options, **val))


@pytest.mark.parametrize(
    ('image', 'mask', 'patterns'),
    [
        ('image_{}.png', 'mask_{}.png', ('', '')),
        ('seg_{}.png', 'seg_{}_gt.png', ('', '')),
        ('{}.jpg', '{}.png', ('', '')),
        ('scene{}/image.png', 'scene{}/mask.png', ('', '')),
        ('scene{}/images/0.png', 'scene{}/masks/0.png', ('', '')),
        ('site/{}/rgb/a.jpg', 'site/{}/labels/a_mask.png', ('', '')),
        ('scene{}/x/0.png', 'scene{}/y/0.png', ('*/x', '*/y')),
    ],
)
def test_plan_pairs_files_under_one_directory(
    empty_options, tmp_path, image, mask, patterns
):
    expected = set()
    for index in range(5):
        paths = [tmp_path / 'data' / name.format(index) for name in (image, mask)]
        for path, pixels in zip(paths, create_sample(index), strict=True):
            save_image(path, pixels)
        expected.add(tuple(map(str, paths)))
    images, masks = (tmp_path / 'data' / pattern for pattern in patterns)
    train, val = build_planned_datasets(
        replace(empty_options, images=images, masks=masks)
    )
    samples = [d.get_data_info(i) for d in (train, val) for i in range(len(d))]
    assert {(s['img_path'], s['seg_map_path']) for s in samples} == expected
    assert len(val) == 1
