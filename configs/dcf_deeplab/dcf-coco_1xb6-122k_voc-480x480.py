# The full model from torchvision's COCO backbone, as in the paper.
_base_ = ['./dcf-deeplab_1xb6-122k_voc-480x480.py']

model = dict(
    backbone=dict(
        # torchvision also dilates the first block of the last stage.
        dilations={'blocks.5.0.conv_dw': 2},
        init_cfg=dict(
            checkpoint='https://download.pytorch.org/models/deeplabv3_mobilenet_v3_large-fc3c493d.pth'
        ),
    )
)
