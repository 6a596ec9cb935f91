import http.server
import threading

import numpy as np
import pytest
from video_support import av, create_frame, write_video

from mmseg_ext import InputError
from mmseg_ext.io.video import read_video


def test_read_video_ignores_overstated_frame_count(tmp_path):
    # An edit list hides the frames before time 0, as after lossless trimming.
    trimmed = write_video(tmp_path / 'trimmed.mp4', timestamps=range(-8, 4))
    assert len(list(read_video(trimmed))) == 4
    with av.open(path := tmp_path / 'long_audio.mkv', 'w') as container:
        video = container.add_stream('mpeg4', 25, width=128, height=96)
        audio = container.add_stream('pcm_s16le', 8000, layout='mono')
        for index in range(3):
            container.mux(video.encode(av.VideoFrame.from_ndarray(create_frame(index))))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), 'i2'), layout='mono')
        silence.sample_rate = 8000
        container.mux([*audio.encode(silence), *audio.encode(), *video.encode()])
    assert len(list(read_video(path))) == 3


@pytest.mark.parametrize('suffix', ['mp4', 'mkv', 'avi', 'ts', 'flv', 'gif'])
def test_read_video_reports_truncation(tmp_path, suffix):
    options = dict(movflags='faststart') if suffix == 'mp4' else {}
    codec = 'gif' if suffix == 'gif' else 'libx264'
    path = write_video(tmp_path / f'video.{suffix}', codec, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(InputError, match=path.name):
        list(read_video(path))


@pytest.mark.parametrize('degrees', [0, 90, 180, 270])
@pytest.mark.parametrize('mirror', [False, True])
def test_read_video_yields_displayed_frames(tmp_path, degrees, mirror):
    def configure(stream):
        stream.set_display_rotation(degrees, hflip=mirror)
        stream.codec_context.sample_aspect_ratio = 2

    path = write_video(tmp_path / 'video.mp4', timestamps=[0], configure=configure)
    expected = np.rot90(create_frame(0).repeat(2, axis=1), degrees // 90)
    expected = expected[:, ::-1] if mirror else expected
    (actual,) = read_video(path)
    assert actual.shape == expected.shape
    assert ((actual[..., 0] > 160) == (expected[..., 0] > 160)).mean() > 0.99


def test_read_video_does_not_follow_playlists(tmp_path, monkeypatch):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / 'other.ts')
    with http.server.HTTPServer(('127.0.0.1', 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        playlists = {
            'concat.mp4': 'ffconcat version 1.0\nfile other.ts\n',
            'hls.m3u8': '#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n'
            f'http://127.0.0.1:{server.server_port}/a.ts\n#EXT-X-ENDLIST\n',
        }
        try:
            for name, text in playlists.items():
                (tmp_path / name).write_text(text)
                with pytest.raises(InputError):
                    list(read_video(tmp_path / name))
        finally:
            server.shutdown()
    assert not requests
