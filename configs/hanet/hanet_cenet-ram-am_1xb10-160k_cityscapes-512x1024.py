_base_ = ['../cenet/cenet-ram-am_1xb10-160k_cityscapes-512x1024.py']

model = dict(
    type='HANetEncoderDecoder',
    gates=[
        dict(source='backbone.stage1', target='backbone.stage2'),
        dict(source='backbone.stage2', target='backbone.upsample'),
        dict(target='decode_head.conv_seg:input'),
    ],
    gate_cfg=dict(reduction=16, jitter=0.3),
)
