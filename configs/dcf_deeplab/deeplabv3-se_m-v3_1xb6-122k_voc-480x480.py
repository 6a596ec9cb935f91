_base_ = ['./deeplabv3_m-v3_1xb6-122k_voc-480x480.py']

model = dict(decode_head=dict(output_attention='se'))
