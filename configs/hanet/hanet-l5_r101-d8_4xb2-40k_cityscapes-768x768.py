# All five sites. For the released code's L5, add pooling='max'.
_base_ = ['./hanet_r101-d8_4xb2-40k_cityscapes-768x768.py']

logit_gate = dict(source='decode_head.decoder', target='decode_head.conv_seg')
model = dict(gates=[*_base_.gates, logit_gate])
