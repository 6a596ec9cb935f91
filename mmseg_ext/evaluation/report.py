"""Write an `EvaluationResult` to files."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from torch import Tensor

from ..io.outputs import write_atomically
from ..runtime.terminal import escape_controls
from .result import EvaluationResult

_FORMULA_PREFIXES = ('=', '+', '-', '@')
_MAX_FIGURE_INCHES = 24
_DARK_CELL_PERCENTAGE = 55


def write_report(result: EvaluationResult, output_directory: Path) -> None:
    """Write `confusion_matrix.csv` and `.png`, if `result` has a confusion matrix."""
    if (matrix := result.confusion_matrix) is None:
        return
    classes = [escape_controls(str(name)) for name in result.classes]
    _write_matrix_csv(matrix, classes, output_directory / 'confusion_matrix.csv')
    _write_matrix_png(matrix, classes, output_directory / 'confusion_matrix.png')


def _write_matrix_csv(matrix: Tensor, classes: Sequence[str], path: Path) -> None:
    # A spreadsheet would evaluate a name that starts like a formula.
    names = [
        f"'{name}" if name.startswith(_FORMULA_PREFIXES) else name for name in classes
    ]
    with (
        write_atomically(path, sync=False) as temporary_path,
        temporary_path.open('w', newline='', encoding='utf-8-sig') as file,
    ):
        writer = csv.writer(file)
        writer.writerow(['true \\ predicted', *names])
        writer.writerows(
            [name, *row] for name, row in zip(names, matrix.tolist(), strict=True)
        )


def _write_matrix_png(matrix: Tensor, classes: Sequence[str], path: Path) -> None:
    percentages = (100 * matrix / matrix.sum(dim=1, keepdim=True).clamp(min=1)).numpy()
    height = min(3 + 0.3 * len(classes), _MAX_FIGURE_INCHES)
    figure = Figure(figsize=(height + 1, height), layout='constrained')
    axes = figure.subplots()
    image = axes.imshow(percentages, cmap='Blues', vmin=0, vmax=100)
    figure.colorbar(image, label="% of the true class's pixels", shrink=0.8)
    positions = range(len(classes))
    axes.set_xticks(
        positions,
        classes,
        rotation=60,
        ha='right',
        rotation_mode='anchor',
        parse_math=False,
    )
    axes.set_yticks(positions, classes, parse_math=False)
    axes.set(xlabel='Predicted', ylabel='True')
    for row, column in zip(*(percentages >= 1).nonzero(), strict=True):
        percentage = percentages[row, column]
        color = 'white' if percentage > _DARK_CELL_PERCENTAGE else 'black'
        text = f'{percentage:.0f}'
        axes.text(column, row, text, ha='center', va='center', size=8, color=color)
    with write_atomically(path, sync=False) as temporary_path:
        figure.savefig(temporary_path, format='png', bbox_inches='tight')
