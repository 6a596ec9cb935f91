"""Write the figure and the JSON report of an analysis."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from ..io.image_writing import save_figure
from ..io.outputs import require_replaceable, write_output
from ..io.provenance import SOFTWARE_MARKER


class OutputPaths(NamedTuple):
    figure: Path
    report: Path


def plan_outputs(output_directory: Path, name: str) -> OutputPaths:
    """Return the paths of the analysis `name`, after checking that they are writable.

    Call it before the analysis, so that an unusable path fails early.
    """
    directory = output_directory.expanduser()
    paths = OutputPaths(directory / f'{name}.png', directory / f'{name}.json')
    for path in paths:
        require_replaceable(path)
    return paths


def save_analysis(
    report: Mapping[str, object], figure: Figure, paths: OutputPaths
) -> None:
    """Write `figure` as PNG and `report` as JSON, under the output policy."""
    save_figure(figure, paths.figure)
    content = json.dumps({'software': SOFTWARE_MARKER.decode(), **report})
    write_output(paths.report, content.encode())
