# enet-camvid: ENet on C-ENet's quick schedule.
_base_ = ['../cenet/cenet-ram-am_quick_camvid.py']

model = dict(
    backbone=dict(type='ENet'),
    decode_head=dict(
        _delete_=True,
        type='ENetHead',
        num_classes=11,
        block_dropout_ratio=0.0,
        loss_decode=_base_.model.decode_head.loss_decode,
    ),
)
