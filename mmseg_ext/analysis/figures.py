"""Plot the result of each analysis."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from .attention import AttentionAnalysis
from .effective_field import ReceptiveFieldAnalysis
from .hdc import HdcReport
from .height import HeightAnalysis, HeightReport

_MAX_LEGEND_ENTRIES = 32


def _create_figure(width_inches: float, height_inches: float) -> Figure:
    return Figure(figsize=(width_inches, height_inches), dpi=110, layout='constrained')


def _compute_centered_extent(shape: Sequence[int]) -> tuple[float, float, float, float]:
    """Return the `imshow` extent that puts the center pixel at the origin."""
    (top, bottom), (left, right) = ((-(n // 2) - 0.5, n - n // 2 - 0.5) for n in shape)
    return left, right, bottom, top


def plot_receptive_field(analysis: ReceptiveFieldAnalysis) -> Figure:
    """Plot the theoretical field by layer, and the gradient's distribution."""
    report, gradient = analysis
    figure = _create_figure(12, 4.6)
    layer_axes, gradient_axes = figure.subplots(1, 2)
    sizes = [max(layer['height'], layer['width']) for layer in report['layers']]
    indices = range(1, len(sizes) + 1)
    layer_axes.step(
        indices, np.maximum.accumulate(sizes), where='post', label='Running maximum'
    )
    layer_axes.plot(indices, sizes, '.', label='Layer')
    layer_axes.set(
        xlabel='Convolution, in execution order',
        ylabel='Pixels',
        title=f'Theoretical receptive field: {report["height"]}x{report["width"]}',
    )
    layer_axes.legend()
    minimum = gradient.max() / 1e4
    norm = LogNorm(minimum, gradient.max(), clip=True)
    extent = _compute_centered_extent(gradient.shape)
    heatmap = gradient_axes.imshow(
        np.maximum(gradient, minimum), 'magma', norm=norm, extent=extent
    )
    figure.colorbar(heatmap, label='Fraction of the gradient', shrink=0.8)
    squares = zip(report['effective_sides'].items(), ('-', '--', ':'), strict=True)
    for (percentage, size), line_style in squares:
        square = Rectangle((-size / 2, -size / 2), size, size, fill=False, color='c')
        square.set(linestyle=line_style, label=f'{percentage}% in {size} pixels')
        gradient_axes.add_patch(square)
    gradient_axes.set(
        xlim=extent[:2], ylim=extent[2:], title='Effective field of the center pixel'
    )
    gradient_axes.legend(loc='lower right', fontsize=8)
    return figure


def plot_hdc(report: HdcReport) -> Figure:
    """Plot the number of paths from each pixel of the field to the output."""
    row_counts = np.array(report['use_along_a_row'], float)
    path_counts = np.ma.masked_equal(np.outer(row_counts, row_counts), 0)
    figure = _create_figure(7, 6)
    axes = figure.subplots()
    heatmap = axes.imshow(
        path_counts,
        norm=LogNorm(1, max(path_counts.max(), 10)),
        extent=_compute_centered_extent(path_counts.shape),
        interpolation='nearest',
    )
    figure.colorbar(heatmap, label='Paths to the output (white: none)', shrink=0.8)
    axes.set_title(
        f'Dilations {", ".join(map(str, report["dilations"]))}\n'
        f'read {report["share_read"]:.0%} of their field, and '
        f'{"pass" if report["passes"] else "fail"} the HDC rules',
        wrap=True,
    )
    return figure


def plot_height_entropy(analysis: HeightAnalysis) -> Figure:
    """Plot the class distribution along both axes, and each region's entropy."""
    report, palette = analysis
    figure = _create_figure(14, 4.8)
    row_axes, column_axes, entropy_axes = figure.subplots(1, 3)
    for axes, fill_area, axis_report in (
        (row_axes, row_axes.fill_betweenx, report['by_height']),
        (column_axes, column_axes.fill_between, report['by_width']),
    ):
        profile = np.array(axis_report['profile'])
        # Images with few rows leave some bins empty.
        is_populated = profile.any(axis=1)
        positions = (is_populated.nonzero()[0] + 0.5) / len(profile)
        fractions = profile[is_populated].T
        areas = zip(fractions.cumsum(axis=0), fractions, palette, strict=True)
        for end, fraction, color in areas:
            fill_area(positions, end - fraction, end, color=np.divide(color, 255), lw=0)
        axes.margins(0)
    row_axes.set(title='Classes by height', xlabel='Fraction', ylabel='Top to bottom')
    row_axes.invert_yaxis()
    column_axes.set(
        title='Control: by width', xlabel='Left to right', ylabel='Fraction'
    )
    class_ids = np.sort(np.argsort(report['shares'])[-_MAX_LEGEND_ENTRIES:])
    legend = figure.legend(
        [row_axes.collections[class_id] for class_id in class_ids],
        [' '] * len(class_ids),
        loc='outside lower center',
        ncols=11,
        frameon=False,
    )
    # Set afterward, because `legend` parses '_' and '$' in a label as markup.
    for text, class_id in zip(legend.get_texts(), class_ids, strict=True):
        text.set(text=str(report['classes'][class_id])[:20], parse_math=False)
    _draw_entropies(entropy_axes, report)
    return figure


def _draw_entropies(axes: Axes, report: HeightReport) -> None:
    for name, axis_report, offset in (
        ('height', report['by_height'], -0.2),
        ('width', report['by_width'], 0.2),
    ):
        entropies = axis_report['entropies']
        label = f'By {name}: mean {axis_report["mean_entropy"]:.2f}'
        axes.bar(np.arange(1, len(entropies) + 1) + offset, entropies, 0.4, label=label)
    label = f'Full image: {report["entropy"]:.2f}'
    axes.axhline(report['entropy'], color='black', linestyle='--', label=label)
    axes.set(title='Entropy by region', xlabel='Region', ylabel='Nats')
    axes.locator_params(axis='x', integer=True)
    axes.margins(y=0.35)
    axes.legend(loc='upper right', fontsize=8)


def plot_attention(analysis: AttentionAnalysis) -> Figure:
    """Plot the input and each attention map, cropped to the unpadded image."""
    height, width = analysis.image.shape[:2]
    panel_count = len(analysis.maps) + 1
    column_count = min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    panel_height = 0.7 + 4 * min(height / width, 1.5)
    figure = _create_figure(5.2 * column_count, row_count * panel_height)
    input_axes = figure.add_subplot(row_count, column_count, 1)
    input_axes.set(title='Input', xticks=[], yticks=[])
    input_axes.imshow(analysis.image)
    for index, (module_name, type_name, factors) in enumerate(analysis.maps, 2):
        axes = figure.add_subplot(row_count, column_count, index)
        axes.set_title(f'{type_name}: {module_name}', size=10, parse_math=False)
        draw_map = _draw_gate_map if type_name == 'HeightGate' else _draw_spatial_map
        heatmap = draw_map(axes, factors, analysis)
        axes.set_ylim(height, 0)
        figure.colorbar(heatmap, label='Factor', shrink=0.8)
    return figure


def _draw_gate_map(
    axes: Axes, factors: np.ndarray, analysis: AttentionAnalysis
) -> AxesImage:
    # As in the paper, sort the channels by the centroid of their factors.
    weights = factors - factors.min(axis=0) + 1e-9
    order = np.argsort(np.arange(len(factors)) @ weights / weights.sum(axis=0))
    extent = 0, len(order), analysis.padded_size[0], 0
    heatmap = axes.imshow(factors[:, order], aspect='auto', extent=extent)
    axes.set(xlabel='Channel, sorted by centroid row', ylabel='Image row')
    return heatmap


def _draw_spatial_map(
    axes: Axes, factors: np.ndarray, analysis: AttentionAnalysis
) -> AxesImage:
    height, width = analysis.image.shape[:2]
    axes.imshow(analysis.image.mean(axis=2), 'gray', extent=(0, width, height, 0))
    extent = 0, analysis.padded_size[1], analysis.padded_size[0], 0
    # Zero padding causes outliers at the border, which would dominate the color scale.
    low, high = np.percentile(factors, [1, 99])
    heatmap = axes.imshow(
        factors, 'turbo', alpha=0.6, extent=extent, vmin=low, vmax=high
    )
    axes.set(xlim=(0, width), xticks=[], yticks=[])
    return heatmap
