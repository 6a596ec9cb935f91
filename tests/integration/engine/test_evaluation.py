import shutil
import zipfile

import numpy as np
import pytest
import torch
from support import QUICK_CONFIG, parse_miou, read_image, save_image

from mmseg_ext import InputError, config_path, load_model
from mmseg_ext.datasets import CamVidDataset
from mmseg_ext.datasets.cityscapes import LABEL_IDS


def read_masks(directory):
    return np.stack([read_image(path) for path in sorted(directory.iterdir())])


def test_test_command_reports_miou_of_written_masks(
    run_test_command, trained_run, scenes, tmp_path
):
    flags = '--out', tmp_path / 'masks', '--show-dir', tmp_path / 'overlays'
    output = run_test_command(*flags).out
    assert parse_miou(output) == parse_miou(trained_run.out)
    assert all(name in output for name in CamVidDataset.METAINFO['classes'])
    predictions, labels = (
        read_masks(tmp_path / 'masks'),
        read_masks(scenes / 'valannot'),
    )
    ious = [
        ((predictions == class_id) & (labels == class_id)).sum()
        / ((predictions == class_id) | (labels == class_id)).sum()
        for class_id in np.union1d(predictions, labels)
    ]
    assert parse_miou(output) == pytest.approx(100 * np.mean(ious), abs=0.006)
    colors = np.array(CamVidDataset.METAINFO['palette'])[predictions]
    expected = (read_masks(scenes / 'val') + colors) / 2
    # The legend covers the bottom quarter.
    errors = np.abs(read_masks(tmp_path / 'overlays') - expected)[:, :50]
    assert errors.mean(axis=(1, 2, 3)).max() < 7


def test_evaluate_model_returns_metrics_and_confusion_matrix(
    run_evaluation, tiny_run, scenes, tmp_path
):
    result = run_evaluation()
    assert result.metrics == pytest.approx(tiny_run.metrics)
    assert result.classes == tuple(CamVidDataset.METAINFO['classes'])
    pixel_counts = np.bincount(read_masks(scenes / 'valannot').ravel(), minlength=11)
    assert result.confusion_matrix.sum(1).tolist() == pixel_counts[:11].tolist()
    report_paths = tmp_path.glob('evaluation/*/confusion_matrix.*')
    assert {path.suffix for path in report_paths} == {'.csv', '.png'}


def test_tta_averages_probabilities_of_flipped_views(
    run_evaluation, write_config, trained_run, scenes, tmp_path
):
    config = write_config(
        'del _base_.tta_pipeline[1].transforms[0][2:]',
        'del _base_.tta_pipeline[1].transforms[0][0]',
        base=QUICK_CONFIG,
    )
    run_evaluation(
        trained_run.checkpoint,
        config=config,
        tta=True,
        mask_directory=tmp_path / 'masks',
    )
    model = load_model(trained_run.checkpoint)
    images = torch.from_numpy(read_masks(scenes / 'val')).permute(0, 3, 1, 2)
    images = (images - model.data_preprocessor.mean) / model.data_preprocessor.std
    with torch.no_grad():
        original, flipped = (
            model.encode_decode(view, [dict(img_shape=(70, 90))] * 3).softmax(1)
            for view in (images, images.flip(3))
        )
    expected = (original + flipped.flip(3)).argmax(1).numpy()
    actual = read_masks(tmp_path / 'masks')
    assert (actual == expected).mean() > 0.999
    assert (actual == original.argmax(1).numpy()).mean() < 0.995


def test_masks_keep_subdirectories_when_names_collide(run_evaluation, scenes, tmp_path):
    for split in ('val', 'valannot'):
        for city in ('a', 'b'):
            shutil.copytree(scenes / split, tmp_path / 'data' / split / city)
    run_evaluation(data_root=tmp_path / 'data', mask_directory=tmp_path / 'masks')
    assert len(list(tmp_path.glob('masks/*/*.png'))) == 6


def test_masks_cannot_overwrite_dataset(run_evaluation, scenes, tmp_path):
    data_root = shutil.copytree(scenes, tmp_path / 'data')
    with pytest.raises(InputError, match='contains the dataset'):
        run_evaluation(data_root=data_root, mask_directory=data_root / 'valannot')


def test_unlabeled_split_requires_output_directory(run_evaluation, scenes, tmp_path):
    shutil.copytree(scenes / 'val', tmp_path / 'data/test')
    options = dict(data_root=tmp_path / 'data', split='test')
    with pytest.raises(InputError, match='testannot'):
        run_evaluation(**options)
    assert run_evaluation(**options, mask_directory=tmp_path / 'masks').metrics == {}
    assert len(list(tmp_path.glob('masks/*.png'))) == 3


def test_cityscapes_test_split_produces_submission(
    run_training, run_evaluation, tmp_path
):
    data_root = tmp_path / 'cityscapes'
    # The official test masks label only the ego vehicle and the border.
    for split, label_id in (('train', 26), ('val', 26), ('test', 1)):
        image = np.random.randint(256, size=(32, 64, 3))
        save_image(data_root / f'leftImg8bit/{split}/ulm/ulm_1_leftImg8bit.png', image)
        mask = np.full((32, 64), label_id)
        mask[0] -= 1
        save_image(data_root / f'gtFine/{split}/ulm/ulm_1_gtFine_labelIds.png', mask)
    config = config_path('cenet_1xb10-160k_cityscapes-512x1024')
    overrides = {
        'train_cfg.max_iters': 1,
        'train_dataloader.batch_size': 1,
        'train_dataloader.dataset.pipeline.2.scale': (64, 32),
        **{f'{split}_dataloader.num_workers': 0 for split in ('train', 'val', 'test')},
    }
    checkpoint = run_training(overrides, config=config, data_root=data_root).checkpoint
    options = dict(
        config=config, data_root=data_root, overrides=overrides, split='test'
    )
    with pytest.raises(InputError, match=r'no labell?ed pixel'):
        run_evaluation(checkpoint, **options)
    result = run_evaluation(checkpoint, **options, mask_directory=tmp_path / 'masks')
    assert result.metrics == {}
    with zipfile.ZipFile(tmp_path / 'masks/submission.zip') as archive:
        assert archive.namelist() == ['ulm_1_leftImg8bit.png']
        mask = read_image(archive.open('ulm_1_leftImg8bit.png'))
    assert mask.shape == (32, 64)
    assert set(np.unique(mask)) <= set(LABEL_IDS.values())


def test_test_command_reports_corrupted_checkpoint_in_one_line(
    cli, tiny_config, scenes, tmp_path
):
    (path := tmp_path / 'bad.pth').write_text('<html>')
    arguments = '--data-root', scenes, '--work-dir', tmp_path
    (line,) = cli('test', tiny_config, path, *arguments, code=1).err.splitlines()
    assert line.startswith(f'error: {path} is corrupted')


def test_evaluation_accepts_bare_state_dict(run_evaluation, tiny_run, tmp_path):
    torch.save(torch.load(tiny_run.checkpoint)['state_dict'], tmp_path / 'bare.pth')
    metrics = run_evaluation(tmp_path / 'bare.pth').metrics
    assert metrics == pytest.approx(tiny_run.metrics)


def test_evaluation_rejects_different_model(run_evaluation):
    with pytest.raises(InputError, match=r'unexpected keys: decode_head\.convs\.1'):
        run_evaluation(overrides={'model.decode_head.num_convs': 1})


def test_evaluation_rejects_different_class_order(
    run_evaluation, save_modified_checkpoint
):
    def reverse_classes(checkpoint):
        dataset_meta = checkpoint['meta']['dataset_meta']
        dataset_meta['classes'] = dataset_meta['classes'][::-1]

    with pytest.raises(InputError, match=r"\['bicyclist',.*\['sky',"):
        run_evaluation(save_modified_checkpoint(reverse_classes))


def test_evaluation_rejects_different_dilation_unless_disabled(
    run_evaluation, write_config
):
    overrides = {'model.decode_head.dilation': 2}
    config = write_config(
        "default_hooks = dict(checkpoint_guard=dict(type='CheckpointGuardHook'))"
    )
    with pytest.raises(InputError, match=r'gate sites in decode_head\.convs\.0'):
        run_evaluation(config=config, overrides=overrides)
    overrides['default_hooks.checkpoint_guard.check_geometry'] = False
    assert run_evaluation(config=config, overrides=overrides).metrics['aAcc'] > 0


def test_evaluation_rejects_override_of_val_evaluator(run_evaluation):
    with pytest.raises(InputError, match=r'Set test_evaluator\.ignore_index'):
        run_evaluation(overrides={'val_evaluator.ignore_index': 0})
