"""Corrupted, legacy and downloaded checkpoints."""

import http.server
import io
import os
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.runner import CheckpointLoader
from mmseg.registry import MODELS

from mmseg_ext import InputError, load_model
from mmseg_ext.checkpoints.reader import read_checkpoint
from mmseg_ext.packaged import checkpoint_path

BACKBONE = dict(type='ResNetV1c', depth=18, stem_channels=8, base_channels=8)


def serialize(content, *, legacy):
    file = io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=not legacy)
    return file.getvalue()


def load_backbone(source):
    init_cfg = dict(type='StrictPretrained', checkpoint=str(source))
    backbone = MODELS.build(dict(BACKBONE, init_cfg=init_cfg))
    backbone.init_weights()
    return backbone.state_dict()


@pytest.fixture
def weights():
    return MODELS.build(BACKBONE).state_dict()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve `body` on loopback, with `content_length` as its declared size."""
    state = SimpleNamespace(body=b'', content_length=None, cache=tmp_path / 'torch')

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if state.content_length:
                self.send_header('Content-Length', state.content_length)
            self.end_headers()
            self.wfile.write(state.body)

    monkeypatch.setenv('TORCH_HOME', str(state.cache))
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    with http.server.HTTPServer(('127.0.0.1', 0), Handler) as instance:
        threading.Thread(target=instance.serve_forever, args=[0.01]).start()
        state.url = f'http://127.0.0.1:{instance.server_port}/net-0123abcd.pth'
        yield state
        instance.shutdown()


def test_load_model_reads_legacy_format(tmp_path):
    checkpoint = torch.load(checkpoint_path('enet-camvid'))
    (tmp_path / 'legacy.pth').write_bytes(serialize(checkpoint, legacy=True))
    torch.testing.assert_close(
        load_model(tmp_path / 'legacy.pth').state_dict(),
        load_model('enet-camvid').state_dict(),
    )


def test_mmengine_loader_reads_legacy_views_and_dtypes(tmp_path):
    base = torch.arange(24.0).view(4, 6)
    expected = dict(
        base=base,
        view=base[1:3, 2:].T,
        half=base.half(),
        bfloat=base.bfloat16(),
        mask=base > 3,
        empty=torch.zeros(0),
        scalar=torch.tensor(5),
        parameter=torch.nn.Parameter(base + 1),
        score=np.float64(0.8),
    )
    (tmp_path / 'legacy.pth').write_bytes(serialize(expected, legacy=True))
    actual = CheckpointLoader.load_checkpoint(str(tmp_path / 'legacy.pth'), 'cpu')
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize('legacy', [False, True])
def test_read_checkpoint_executes_no_code(server, weights, tmp_path, legacy):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'executed'),)

    server.body = serialize(dict(weights, extra=DirectoryCreator()), legacy=legacy)
    (tmp_path / 'local.pth').write_bytes(server.body)
    for source in (tmp_path / 'local.pth', server.url):
        with pytest.raises(InputError, match='could execute code'):
            read_checkpoint(source)
    assert not (tmp_path / 'executed').exists()


@pytest.mark.parametrize('legacy', [False, True])
@pytest.mark.parametrize('declares_length', [False, True])
def test_truncated_download_is_not_cached(server, weights, legacy, declares_length):
    content = serialize(dict(state_dict=weights, meta={}), legacy=legacy)
    server.body = content[:-100]
    server.content_length = len(content) if declares_length else None
    with pytest.raises(InputError):
        load_backbone(server.url)
    assert [path for path in server.cache.rglob('*') if path.is_file()] == []
    server.body = content
    torch.testing.assert_close(load_backbone(server.url), weights)


def test_truncated_cache_entry_is_downloaded_again(server, weights):
    server.body = serialize(weights, legacy=False)
    path = server.cache / 'hub/checkpoints/net-0123abcd.pth'
    path.parent.mkdir(parents=True)
    path.write_bytes(server.body[:1000])
    torch.testing.assert_close(load_backbone(server.url), weights)
    assert path.read_bytes() == server.body


def test_open_mmlab_backbone_loads_in_legacy_format(server, weights):
    path = server.cache / 'hub/checkpoints/resnet50_v1c-2cccc1ad.pth'
    path.parent.mkdir(parents=True)
    stored = {f'backbone.{key}': value for key, value in weights.items()}
    stored['head.fc.bias'] = torch.zeros(1000)
    path.write_bytes(serialize(dict(state_dict=stored, meta={}), legacy=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr('torch.hub.download_url_to_file')
        torch.testing.assert_close(load_backbone('open-mmlab://resnet50_v1c'), weights)


@pytest.mark.parametrize('corruption', ['empty', 'truncated', 'html', 'bit flip'])
def test_read_checkpoint_rejects_corrupted_file(tmp_path, corruption):
    content = bytearray(serialize(dict(weight=torch.ones(10_000)), legacy=False))
    content[len(content) // 2] ^= 1
    contents = {'empty': b'', 'truncated': content[:9999], 'html': b'<html>'}
    (tmp_path / 'bad.pth').write_bytes(contents.get(corruption, content))
    with pytest.raises(InputError, match=r'bad\.pth is corrupted'):
        read_checkpoint(tmp_path / 'bad.pth')


def test_read_checkpoint_rejects_missing_file(tmp_path):
    with pytest.raises(InputError, match=r'absent\.pth is not a file'):
        read_checkpoint(tmp_path / 'absent.pth')


def test_read_checkpoint_rejects_newer_format(weights, tmp_path):
    meta = dict(mmseg_ext=dict(format_version=2))
    torch.save(dict(state_dict=weights, meta=meta), tmp_path / 'new.pth')
    with pytest.raises(InputError, match='Upgrade mmseg_ext'):
        read_checkpoint(tmp_path / 'new.pth')


def test_download_is_cached(server, weights):
    url = server.url.replace('-0123abcd', '')
    server.body = serialize(weights, legacy=False)
    read_checkpoint(url)
    server.body = b''
    torch.testing.assert_close(read_checkpoint(url)['state_dict'], weights)
