"""Draw accuracy against latency, from the table of `camvid_ablation.py models`."""

import argparse
import json
import re
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from mmseg_ext.packaged import WEIGHTS_DIR

# By Matplotlib color, the prefixes of the row names in one model family.
FAMILY_PREFIXES = dict(
    C0=('ENet', 'C-ENet'), C7=('CGNet', 'Fast-SCNN'), C1=('DeepLab', 'DCF')
)


def read_shipped_scores():
    """Return each shipped model's row name, and its mIoU from the model card."""
    model_card = (WEIGHTS_DIR / 'README.md').read_text()
    cenet, enet = re.findall(r'[\d.]+', re.search('CamVid val mIoU.*', model_card)[0])
    return {
        'cenet-ram-am-camvid': ('C-ENet + RAM + AM', float(cenet)),
        'enet-camvid': ('ENet', float(enet)),
    }


def draw_chart(rows, output_path):
    figure = Figure(figsize=(9.5, 4.8), dpi=100, layout='constrained')
    axes = figure.subplots()
    for color, prefixes in FAMILY_PREFIXES.items():
        names = [name for name in rows if name.startswith(prefixes)]
        for name, marker in zip(names, 'osv^*D', strict=False):
            scores = rows[name]['val']
            axes.errorbar(
                rows[name]['ms'],
                statistics.mean(scores),
                statistics.stdev(scores) if len(scores) > 1 else 0,
                fmt=marker,
                color=color,
                markersize=13 if marker == '*' else 7,
                elinewidth=0.8,
                label=f'{name} ({rows[name]["parameters"] / 1e6:.2f}M)',
            )
    for name, (row, score) in read_shipped_scores().items():
        position = rows[row]['ms'], score
        axes.plot(*position, 'P', color='C2', markersize=11)
        axes.annotate(f'Shipped: {name}', position, (9, -4), textcoords='offset points')
    axes.set(
        xlabel='ms for 360x480, uncompiled',
        ylabel='CamVid val mIoU',
        xlim=0,
    )
    axes.grid(alpha=0.3)
    figure.legend(
        loc='outside right center',
        frameon=False,
        title='After a few minutes on one core',
    )
    figure.savefig(output_path)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--table', default='work_dirs/ablation/models.json', type=Path)
    parser.add_argument('--out', default='docs/accuracy.png')
    args = parser.parse_args()
    draw_chart(json.loads(args.table.read_text()), args.out)
