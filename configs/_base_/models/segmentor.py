# The settings that all models have in common.
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='BatchSegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=8,
    ),
    decode_head=dict(num_classes=19, loss_decode=dict(type='WeightedCrossEntropyLoss')),
    train_cfg=dict(),
    test_cfg=dict(mode='whole'),
)
