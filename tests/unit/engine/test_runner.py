import torch
from mmengine.config import Config
from mmengine.registry import MODEL_WRAPPERS
from timm.layers import BatchNormAct2d
from torch import nn

from mmseg_ext.engine import SegRunner, runner


@MODEL_WRAPPERS.register_module(force=True)
class PassThroughWrapper(nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module


class SyncBatchNormRunner(SegRunner):
    distributed = True

    def __init__(self):
        self.cfg = Config(dict(sync_bn='torch'))


def test_wrap_model_keeps_timm_activations_in_sync_batch_norm(monkeypatch):
    monkeypatch.setattr(runner, 'get_device', lambda: 'cuda')
    model, features = nn.Sequential(BatchNormAct2d(4)).eval(), torch.randn(1, 4, 8, 8)
    expected = model(features)
    wrapper = SyncBatchNormRunner().wrap_model(dict(type='PassThroughWrapper'), model)
    converted = wrapper.module.cpu().eval()
    assert isinstance(converted[0], nn.SyncBatchNorm)
    torch.testing.assert_close(converted(features), expected)
