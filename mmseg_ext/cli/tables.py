"""Format the tables that several commands print."""

from collections.abc import Mapping, Sequence

from prettytable import PrettyTable

from ..datasets.validation.report import ValidationReport
from ..errors import format_truncated_list
from ..runtime.terminal import escape_controls


def format_class_table(
    classes: Sequence[str],
    class_ids: Mapping[int | str, int],
    reports: Mapping[str, ValidationReport],
    weights: Sequence[float] = (),
) -> PrettyTable:
    """Tabulate the mask labels of each class, and its pixel fraction in each split.

    Args:
        classes: The class names, by class id.
        class_ids: The class id of each label in the masks.
        reports: The report of each split, by name.
        weights: The loss weight of each class. If empty, the column is omitted.
    """
    columns = ['id', 'class', 'mask labels', *reports]
    table = PrettyTable([*columns, 'weight'] if weights else columns, align='r')
    table.align['class'] = table.align['mask labels'] = 'l'
    ignored = {i: '(ignored)' for i in class_ids.values() if i >= len(classes)}
    for class_id, name in (dict(enumerate(classes)) | ignored).items():
        labels = [label for label, index in class_ids.items() if index == class_id]
        row = [class_id, escape_controls(str(name)), format_truncated_list(labels, 4)]
        for report in reports.values():
            counts = report.pixel_counts
            row.append(f'{counts[class_id] / max(counts.total(), 1):.3%}')
        if weights:
            row.append('' if class_id in ignored else f'{weights[class_id]:.1f}')
        table.add_row(row)
    return table
