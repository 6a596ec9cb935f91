"""Check the links, names and generated content of the Markdown pages."""

import argparse
import re
import runpy
import shlex

import pytest
from mmseg.registry import registry
from support import ROOT

from mmseg_ext.cli import COMMANDS

PAGES = sorted(
    path
    for pattern in ('*.md', 'docs/*.md', 'configs/*/*.md', 'mmseg_ext/weights/*.md')
    for path in ROOT.glob(pattern)
)
parametrize_pages = pytest.mark.parametrize(
    'page', PAGES, ids=lambda page: str(page.relative_to(ROOT))
)


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return re.sub(r'(?s)```.*?```', '', page.read_text(encoding='utf-8'))


def list_anchors(page):
    """Return the anchors that GitHub derives from the headings of `page`."""
    headings = re.findall(r'(?m)^#+ (.*)', read_prose(page))
    return [re.sub(r'[^\w\- ]', '', h.lower()).replace(' ', '-') for h in headings]


def list_relative_links(page):
    """Return the (target path, anchor) of each relative link in `page`."""
    links = re.findall(r'\]\((?!https?:)([^)#]*)#?([^)]*)\)', read_prose(page))
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, anchor in links
    ]


@parametrize_pages
def test_relative_links_resolve(page):
    broken_links = [
        f'{target.name}#{anchor}'
        for target, anchor in list_relative_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]
    assert broken_links == []


@parametrize_pages
def test_documented_repository_paths_exist(page):
    pattern = r'(?<![\w./])(?:benchmarks|tools|tests|mmseg_ext)/[\w/.-]+\.(?:py|sh)\b'
    paths = re.findall(pattern, page.read_text(encoding='utf-8'))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@parametrize_pages
def test_documented_commands_parse(page):
    for line in re.findall(r'(?m)^mmseg-ext (.*)', page.read_text(encoding='utf-8')):
        name, *arguments = shlex.split(line, comments=True)
        parser = argparse.ArgumentParser(prog=line)
        COMMANDS[name].add_arguments(parser)
        assert parser.parse_known_args(arguments)[1] == [], line


def test_readme_links_every_manual_page():
    targets = {target for target, _ in list_relative_links(ROOT / 'README.md')}
    assert set(ROOT.glob('docs/*.md')) - targets == set()


def test_components_page_lists_every_registered_type():
    registered_names = {
        name
        for table in vars(registry).values()
        if isinstance(table, registry.Registry)
        for name, component in table.module_dict.items()
        if component.__module__.startswith('mmseg_ext.')
    }
    documented_names = re.findall(r'\w+', read_prose(ROOT / 'docs/components.md'))
    assert 'CENet' in registered_names
    assert registered_names - set(documented_names) == set()


def test_api_reference_matches_docstrings():
    generator = runpy.run_path(str(ROOT / 'tools/generate_api_docs.py'))
    actual = generator['OUTPUT_PATH'].read_text(encoding='utf-8')
    assert actual == generator['generate_page'](), 'Run tools/generate_api_docs.py.'
