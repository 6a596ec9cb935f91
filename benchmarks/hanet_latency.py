"""Measure the latency that height gates add to the ResNet models."""

from timing import build_packaged_model, parse_args, print_latencies

CONFIG_SUFFIX = '4xb2-40k_cityscapes-768x768'

if __name__ == '__main__':
    args = parse_args(__doc__, size=(1024, 2048))
    for backbone in ('r50-d16', 'r101-d16', 'r101-d8'):
        names = f'deeplabv3plus_{backbone}', f'hanet_{backbone}'
        print_latencies(
            {
                name: build_packaged_model(f'{name}_{CONFIG_SUFFIX}', args.device)
                for name in names
            },
            args,
        )
