"""Stand-ins for CUDA graphs, which let a CPU run the code around them."""

from mmseg.registry import MODELS
from torch import nn


class SimulatedGraph:
    """Has the interface of `GraphedFunction`, and calls the function to replay."""

    replay_count = 0

    def __init__(self, function, *args, **kwargs):
        self.function = function

    def __call__(self, inputs):
        SimulatedGraph.replay_count += 1
        return self.function(inputs)


class IncompleteGraph(SimulatedGraph):
    """Reads wrong pixels and learning rates, as stale input buffers would give."""

    def __call__(self, inputs):
        batch, rates = inputs
        return self.function(
            [dict(batch, inputs=batch['inputs'].flip(0, 3)), 0 * rates]
        )


@MODELS.register_module(force=True)
class SmallTestBackbone(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 8, 4, stride=4, bias=False)

    def forward(self, images):
        return [super().forward(images)]


def build_small_segmentor():
    head = dict(in_channels=8, channels=8, num_convs=1, num_classes=11)
    return MODELS.build(
        dict(
            type='EncoderDecoder',
            data_preprocessor=dict(type='SegDataPreProcessor'),
            backbone=dict(type='SmallTestBackbone'),
            decode_head=dict(head, type='FCNHead', norm_cfg=dict(type='BN')),
        )
    )
