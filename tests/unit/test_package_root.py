from pathlib import Path

import pytest

import mmseg_ext


def test_package_root_has_at_most_seven_modules():
    assert len(list(Path(mmseg_ext.__file__).parent.glob('*.py'))) <= 7


def test_package_exports_every_name_in_all():
    assert set(mmseg_ext.__all__) <= set(dir(mmseg_ext))
    assert [name for name in mmseg_ext.__all__ if not hasattr(mmseg_ext, name)] == []


def test_package_rejects_unknown_name():
    with pytest.raises(AttributeError, match='train_models'):
        _ = mmseg_ext.train_models
