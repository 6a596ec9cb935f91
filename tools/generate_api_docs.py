"""Generate docs/api.md from the package's signatures and docstrings.

The source is parsed, not imported, so the output does not depend on the environment.
"""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
OUTPUT_PATH = ROOT / 'docs/api.md'
#: The import paths to document, relative to `mmseg_ext`, by section title.
SECTIONS = {
    'Prediction': [
        'Predictor',
        'Prediction',
        'predict_files',
        'inference.PredictionSummary',
    ],
    'Custom datasets': [
        'InitOptions',
        'create_plan',
        'InitPlan',
        'write_plan',
        'check_datasets',
        'DatasetCheckResult',
        'datasets.validation.report.ValidationReport',
    ],
    'Training and evaluation': [
        'train_model',
        'TrainingResult',
        'evaluate_model',
        'EvaluationResult',
        'evaluation.report.write_report',
        'evaluation.AccumulatingMetric',
    ],
    'Checkpoints and export': [
        'load_model',
        'packaged.checkpoint_path',
        'checkpoints.publishing.publish_checkpoint',
        'convert_hanet_checkpoint',
        'export_onnx',
    ],
    'Configs and the cache': [
        'config_path',
        'config.loading.load_run_config',
        'io.array_cache.get_cache_root',
        'io.array_cache.iter_cache_directories',
        'io.array_cache.CacheDirectory',
    ],
    'Analysis': [
        'analysis.analyze_receptive_field',
        'analysis.analyze_dilations',
        'analysis.analyze_height',
        'analysis.analyze_attention',
        'analysis.count_parameters',
        'analysis.count_macs',
        'analysis.benchmark.create_benchmark_cases',
        'analysis.benchmark.run_benchmark',
    ],
    'Errors': ['InputError', 'errors.DatasetError', 'errors.Issue'],
    'Building blocks': [
        'models.layers.CBAM',
        'models.layers.DAFM',
        'models.layers.DenseASPP',
        'models.layers.HeightGate',
        'models.layers.RAM',
        'models.layers.SAM',
        'models.layers.SE',
        'models.decode_heads.base.MultiMapHead',
        'models.features.concat_maps',
        'rows.RowSpan',
    ],
    'Interfaces': [
        'datasets.annotations.AnnotationReader',
        'io.mask_decoding.DecodedMask',
        'datasets.samples.DatasetLayout',
        'datasets.samples.SampleIndex',
        'datasets.samples.Sample',
        'datasets.annotations.pairing.pair_files',
        'datasets.loading.batch_source.BatchSource',
        'structures.batch.SegBatch',
        'engine.objectives.base.Objective',
        'engine.objectives.teacher.Teacher',
        'engine.loops.executors.StepExecutor',
        'engine.loops.executors.StepMetrics',
        'inference.backends.base.Backend',
        'inference.backends.base.BackendCapabilities',
        'inference.backends.base.BackendOptions',
        'inference.backends.exported.ExportedGraphBackend',
        'inference.backends.registry.BackendEntry',
        'inference.forward_spec.ForwardSpec',
        'structures.metadata.ModelMetadata',
    ],
}
_HEADER = """# Python API

Generated from the docstrings by `python tools/generate_api_docs.py`. Each heading is an
import path. For the types that configs name, see [Components](components.md).
"""
_MAX_LINE_LENGTH = 88

type Definition = ast.ClassDef | ast.FunctionDef


class Section(NamedTuple):
    """A docstring section, with a (names, description) pair per entry."""

    title: str
    entries: list[tuple[str, str]]


def find_definition(import_path: str) -> tuple[Definition, list[str]]:
    """Return the definition of `import_path` and the source lines of its module."""
    module_name, _, name = import_path.rpartition('.')
    directory = ROOT / module_name.replace('.', '/')
    if (directory / '__init__.py').is_file():
        path, package = directory / '__init__.py', module_name
    else:
        path, package = directory.with_suffix('.py'), module_name.rpartition('.')[0]
    source = path.read_text(encoding='utf-8')
    # Breadth-first, and including the imports under `if TYPE_CHECKING`.
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            return node, source.splitlines()
        if isinstance(node, ast.ImportFrom) and name in [a.name for a in node.names]:
            origin = resolve_name('.' * node.level + (node.module or ''), package)
            return find_definition(f'{origin}.{name}')
    raise LookupError(f'{path} does not define {name}. Update SECTIONS.')


def format_parameter(parameter: ast.arg, default: ast.expr | None = None) -> str:
    text = ast.unparse(parameter)
    return f'{text} = {ast.unparse(default)}' if default else text


def format_signature(name: str, function: ast.FunctionDef) -> str:
    """Return the signature of `function` under `name`, without `self` or `cls`."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    padding = [None] * (len(positional) - len(arguments.defaults))
    defaults = [*padding, *arguments.defaults]
    parameters = [
        format_parameter(parameter, default)
        for parameter, default in zip(positional, defaults, strict=True)
        if parameter.arg not in ('self', 'cls')
    ]
    if arguments.vararg:
        parameters.append(f'*{format_parameter(arguments.vararg)}')
    elif arguments.kwonlyargs:
        parameters.append('*')
    parameters += map(format_parameter, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        parameters.append(f'**{format_parameter(arguments.kwarg)}')
    result = ''
    if function.returns and function.name != '__init__':
        result = f' -> {ast.unparse(function.returns)}'
    if has_decorator(function, 'property'):
        return name + result.replace(' ->', ':')
    signature = f'{name}({", ".join(parameters)}){result}'
    if len(signature) <= _MAX_LINE_LENGTH:
        return signature
    return '\n'.join([f'{name}(', *(f'    {p},' for p in parameters), f'){result}'])


def has_decorator(function: ast.FunctionDef, suffix: str) -> bool:
    return any(ast.unparse(d).endswith(suffix) for d in function.decorator_list)


def parse_docstring(definition: Definition) -> Iterator[str | Section]:
    """Yield each paragraph, and each section such as `Args:` with its entries."""
    for paragraph in (ast.get_docstring(definition) or '').split('\n\n'):
        title, _, body = paragraph.partition(':\n')
        if title in ('Args', 'Attributes', 'Raises'):
            entries = re.split(r'\n(?=\S)', textwrap.dedent(body))
            pairs = (' '.join(entry.split()).partition(': ') for entry in entries)
            yield Section(title, [(names, text) for names, _, text in pairs])
        elif paragraph:
            yield ' '.join(paragraph.split())


def format_docstring(paragraphs: Iterable[str | Section]) -> Iterator[str]:
    """Yield Markdown blocks. A section becomes a list."""
    for paragraph in paragraphs:
        if isinstance(paragraph, str):
            yield paragraph
            continue
        if paragraph.title != 'Args':
            yield f'{paragraph.title}:'
        yield '\n'.join(f'- `{names}`: {text}' for names, text in paragraph.entries)


def format_field(
    field: ast.AnnAssign, source_lines: list[str], descriptions: Mapping[str, str]
) -> str:
    """Return a list item for `field`, with its `#:` comment or its description."""
    name = ast.unparse(field.target)
    declaration = f'{name}: {ast.unparse(field.annotation)}'
    if field.value and not ast.unparse(field.value).startswith('field('):
        declaration += f' = {ast.unparse(field.value)}'
    comment = ''
    for line in reversed(source_lines[: field.lineno - 1]):
        if not line.lstrip().startswith('#:'):
            break
        comment = line.lstrip().removeprefix('#:') + comment
    text = comment.strip() or descriptions.get(name)
    return f'- `{declaration}`: {text}' if text else f'- `{declaration}`'


def format_function(name: str, function: ast.FunctionDef) -> Iterator[str]:
    yield f'```python\n{format_signature(name, function)}\n```'
    yield from format_docstring(parse_docstring(function))


def format_class(definition: ast.ClassDef, source_lines: list[str]) -> Iterator[str]:
    """Yield the constructor, the fields and the documented public methods."""
    methods = {
        node.name: node for node in definition.body if isinstance(node, ast.FunctionDef)
    }
    if constructor := methods.get('__init__'):
        yield from format_function(definition.name, constructor)
    fields = [
        node
        for node in definition.body
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target)[0] != '_'
    ]
    descriptions = {}
    for paragraph in parse_docstring(definition):
        if fields and isinstance(paragraph, Section) and paragraph.title != 'Raises':
            for names, text in paragraph.entries:
                descriptions |= dict.fromkeys(names.split(', '), text)
        else:
            yield from format_docstring([paragraph])
    if fields:
        yield '\n'.join(format_field(f, source_lines, descriptions) for f in fields)
    for name, method in methods.items():
        is_public = name == '__call__' or not name.startswith('_')
        if is_public and ast.get_docstring(method):
            yield from format_function(f'{definition.name}.{name}', method)


def generate_page() -> str:
    """Return the Markdown text of docs/api.md."""
    links = [f'[{title}](#{title.lower().replace(" ", "-")})' for title in SECTIONS]
    blocks = [_HEADER.strip(), ' · '.join(links)]
    for title, names in SECTIONS.items():
        blocks.append(f'## {title}')
        for name in names:
            definition, source_lines = find_definition(f'mmseg_ext.{name}')
            blocks.append(f'### `mmseg_ext.{name}`')
            if isinstance(definition, ast.ClassDef):
                blocks += format_class(definition, source_lines)
            else:
                blocks += format_function(definition.name, definition)
    return '\n\n'.join(blocks) + '\n'


if __name__ == '__main__':
    OUTPUT_PATH.write_text(generate_page(), encoding='utf-8')
