"""Compare C-ENet with ENet: parameters, MACs and latency, with 19 classes."""

from timing import build_packaged_model, parse_args, print_latencies

from mmseg_ext.analysis import compute_receptive_field, count_macs, count_parameters

UNREORDERED_TAIL = {'model.decode_head.reorder_tail': False}
VARIANTS = {
    'ENet': ('enet', {}),
    'C-ENet': ('cenet', {}),
    'C-ENet + RAM': ('cenet-ram', {}),
    'C-ENet + AM': ('cenet-am', {}),
    'C-ENet + RAM + AM': ('cenet-ram-am', {}),
    '  with the literal tail': ('cenet-ram-am', UNREORDERED_TAIL),
    '  with the pointwise tail': ('cenet-ram-am-pointwise', {}),
}

if __name__ == '__main__':
    args = parse_args(__doc__, size=(512, 1024))
    models = {}
    print(f'\n{"":34}{"parameters":>12}{"field":>8}{"GMAC":>8}')
    for label, (name, options) in VARIANTS.items():
        model = build_packaged_model(
            f'{name}_1xb10-160k_cityscapes-512x1024', 'cpu', **options
        )
        gmac = count_macs(model, args.size) / 1e9
        field, _ = compute_receptive_field(model)
        print(f'{label:34}{count_parameters(model):12,}{field:8}{gmac:8.2f}')
        models[label] = model.to(args.device)
    print_latencies(models, args)
