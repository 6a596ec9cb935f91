_base_ = ['../dcf_deeplab/dcf-deeplab_1xb8-40k_cityscapes-768x768.py']

model = dict(
    type='HANetEncoderDecoder',
    gates=[
        dict(
            source='backbone.timm_model.blocks.4', target='backbone.timm_model.blocks.6'
        ),
        dict(source='backbone.timm_model.blocks.6', target='decode_head.aspp'),
        dict(source='decode_head.aspp', target='decode_head.project'),
        dict(target='decode_head.decoder.stages.1'),
    ],
    gate_cfg=dict(reduction=16, jitter=0.3),
)
