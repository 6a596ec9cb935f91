from mmseg_ext import config_path


def test_training_rejects_rotation_when_model_has_gates(run_train_command, tmp_path):
    base = config_path('hanet_cenet-ram-am_1xb10-20k_camvid-360x480')
    (config := tmp_path / 'config.py').write_text(
        f'_base_ = [{base!r}]\n'
        "rotate = dict(type='RandomRotate', prob=0.5, degree=10)\n"
        '_base_.train_dataloader.dataset.pipeline.insert(2, rotate)\n'
    )
    assert "'RandomRotate'" in run_train_command(config=config, code=1).err
