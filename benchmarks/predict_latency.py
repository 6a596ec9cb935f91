"""Compare `Predictor` with upstream MMSeg and a naive ONNX export, array to mask."""

import argparse
import tempfile
from pathlib import Path

import onnx
import torch

from mmseg_ext.analysis.benchmark import (
    BENCHMARK_MODES,
    create_benchmark_cases,
    describe_environment,
    format_benchmark_table,
    run_benchmark,
)
from mmseg_ext.checkpoints.model_loading import build_model
from mmseg_ext.config.loading import read_config_file
from mmseg_ext.inference.export_metadata import serialize_export_metadata
from mmseg_ext.inference.model import extract_model_metadata
from mmseg_ext.runtime.devices import resolve_device

CENET = 'cenet-ram-am_1xb10-160k_cityscapes-512x1024'
UPSTREAM_MODELS = [
    'mmseg::cgnet_fcn_4xb8-60k_cityscapes-512x1024',
    'mmseg::fast_scnn_8xb4-160k_cityscapes-512x1024',
]
GROUPS = {
    'light': [
        *create_benchmark_cases(UPSTREAM_MODELS, ['stock']),
        *create_benchmark_cases([CENET], BENCHMARK_MODES),
        *create_benchmark_cases(['enet_1xb10-160k_cityscapes-512x1024'], ['tuned']),
    ],
    'dcf': create_benchmark_cases(
        ['dcf-deeplab_1xb8-40k_cityscapes-768x768'], BENCHMARK_MODES
    ),
    'hanet': create_benchmark_cases(
        ['hanet_r50-d16_4xb2-40k_cityscapes-768x768'], BENCHMARK_MODES
    ),
}


class UnoptimizedCENet(torch.nn.Module):
    """C-ENet in the paper's operation order, with normalization and an argmax."""

    def __init__(self):
        super().__init__()
        cfg = read_config_file(CENET)
        cfg.model.backbone.channels_last = cfg.model.decode_head.reorder_tail = False
        self.model = build_model(cfg)

    def forward(self, image):
        preprocessor = self.model.data_preprocessor
        x = (image.permute(0, 3, 1, 2).float() - preprocessor.mean) / preprocessor.std
        return self.model(x).argmax(dim=1).byte()


def export_unoptimized_model(path, size):
    """Export with `torch.onnx.export`, and add the metadata that `Predictor` reads."""
    module = UnoptimizedCENet().eval()
    image = torch.zeros(1, *size, 3, dtype=torch.uint8)
    graph = torch.onnx.export(
        module, (image,), input_names=['image'], output_names=['mask'], verbose=False
    ).model_proto
    properties = serialize_export_metadata(extract_model_metadata(module.model), None)
    onnx.helper.set_model_props(graph, properties)
    onnx.save(graph, path)


def benchmark_group(group, size, device, call_count):
    cases = list(GROUPS[group])
    with tempfile.TemporaryDirectory() as directory:
        if group == 'light':
            path = Path(directory, 'unoptimized.onnx')
            export_unoptimized_model(path, size)
            cases += create_benchmark_cases([str(path)], ['tuned'])
        results = run_benchmark(cases, size, device, call_count)
    print(describe_environment(device, size))
    print(format_benchmark_table(results), flush=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--groups', nargs='+', choices=GROUPS, default=list(GROUPS))
    parser.add_argument(
        '--sizes', nargs='+', default=['360x480', '512x1024', '1024x2048']
    )
    parser.add_argument('--calls', type=int, default=15)
    args = parser.parse_args()
    for group in args.groups:
        for size_text in args.sizes:
            size = tuple(map(int, size_text.split('x')))
            benchmark_group(group, size, resolve_device(None), args.calls)
