"""Compare DCF-DeepLab and its decoder options with DeepLabv3."""

from timing import build_packaged_model, parse_args, print_latencies

from mmseg_ext.analysis import count_macs, count_parameters

DECODER = 'model.decode_head.decoder'
VARIANTS = {
    'DeepLabv3': ('deeplabv3_m-v3', {}),
    '+ MA-ASPP': ('deeplabv3-ma-aspp_m-v3', {}),
    '+ DAFM': ('deeplabv3-dafm_m-v3', {}),
    'DCF-DeepLab': ('dcf-deeplab', {}),
    '  reorder=False': ('dcf-deeplab', {f'{DECODER}.reorder': False}),
    '  and channels_last=False': (
        'dcf-deeplab',
        {f'{DECODER}.reorder': False, 'model.backbone.channels_last': False},
    ),
    "  project='deep'": ('dcf-deeplab', {f'{DECODER}.project': 'deep'}),
    "  deep_signal='weights'": ('dcf-deeplab', {f'{DECODER}.deep_signal': 'weights'}),
    '  16 wide at 1/2': ('dcf-deeplab', {f'{DECODER}.out_channels': [16, 16, 128]}),
    '  128 wide at 1/2': ('dcf-deeplab', {f'{DECODER}.out_channels': [128, 128, 128]}),
}

if __name__ == '__main__':
    args = parse_args(__doc__, size=(360, 480))
    models = {
        label: build_packaged_model(
            f'{name}_1xb10-4k_camvid-360x480', args.device, **options
        )
        for label, (name, options) in VARIANTS.items()
    }
    print(f'\n{"":34}{"parameters":>12}{"GMAC":>8}')
    for label, model in models.items():
        gmac = count_macs(model, args.size) / 1e9
        print(f'{label:34}{count_parameters(model):12,}{gmac:8.2f}')
    print_latencies(models, args)
