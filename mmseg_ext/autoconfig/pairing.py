"""Detect the file name patterns that pair each image with its mask."""

import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, format_truncated_list
from ..io.discovery import (
    FilePattern,
    iter_visible_files,
    normalize_name,
    remove_subdirectory,
)
from ..io.image_files import UNREAD_SUFFIXES
from ..io.images import IMAGE_SUFFIXES, MASK_SUFFIXES

_TOKEN = re.compile(r'\d+|[^\W\d_]+|.', re.DOTALL)
_MAX_AFFIX_TOKENS = 6
_MAX_AFFIX_COUNT = 12
_MASK_WORD = re.compile(
    r'(?i)mask|label|lbl|anno|truth|target|seg|(?<![a-z])(gt|ann)(?![a-z])'
)
_IMAGE_WORD = re.compile(r'(?i)image|img|rgb|photo|frame')

#: A pattern, and the files that match it, by sample name.
_Candidate = tuple[FilePattern, dict[str, str]]


class Pairing(NamedTuple):
    """The patterns under which an image and its mask have the same sample name."""

    image_pattern: FilePattern
    mask_pattern: FilePattern


def split_pattern(path: Path) -> tuple[Path, str]:
    """Split `DIR/*/NAME` into DIR and NAME. Any other path has the NAME ''."""
    if path.parent.name not in ('*', '**'):
        return path, ''
    parents = (parent for parent in path.parents if parent.name not in ('*', '**'))
    return next(parents), path.name


def find_pairing(
    images: Path,
    masks: Path,
    image_suffix: str | None = None,
    mask_suffix: str | None = None,
    mask_prefix: str | None = None,
) -> Pairing:
    """Return the patterns that pair the most files in `images` and `masks`.

    The arguments are the fields of `InitOptions`. An affix that is None is detected.

    Raises:
        InputError: If no patterns pair any files, or two pair them differently.
    """
    images, image_subdirectory = split_pattern(images)
    masks, mask_subdirectory = split_pattern(masks)
    image_files = _list_files(images, IMAGE_SUFFIXES, '--images')
    mask_files = _list_files(masks, MASK_SUFFIXES, '--masks')
    is_same_directory = images.resolve() == masks.resolve()
    if masks.resolve().is_relative_to(images.resolve()) and not (
        is_same_directory or image_subdirectory
    ):
        raise InputError(
            f'{masks} is inside {images}, so its masks would be read as images. Move '
            'it out of that directory, or move the masks directly into that directory.'
        )
    if is_same_directory and not (image_subdirectory or mask_subdirectory):
        image_subdirectory, mask_subdirectory = _detect_subdirectories(
            mask_files, masks
        )
    image_files = _select_files(image_files, image_subdirectory, '--images')
    mask_files = _select_files(mask_files, mask_subdirectory, '--masks')
    is_same_directory &= image_subdirectory == mask_subdirectory
    if is_same_directory and mask_suffix is None and mask_prefix is None:
        mask_candidates = _list_mask_candidates(mask_files, masks)
    else:
        mask_candidates = list(_iter_candidates(mask_files, mask_suffix, mask_prefix))
    if is_same_directory:
        matched = {file for _, files in mask_candidates for file in files.values()}
        image_files = [file for file in image_files if file not in matched]

    pairing = _select_pairing(
        _iter_candidates(image_files, image_suffix), mask_candidates
    )
    if pairing is None:
        raise InputError(
            f'No image in {images} ({format_truncated_list(image_files)}) has the name '
            f'of a mask in {masks} ({format_truncated_list(mask_files)}). Use the same '
            'subdirectories and names in both, or pass --image-suffix and '
            '--mask-suffix.'
        )
    image_pattern, mask_pattern = pairing
    unmatched = [f for f in image_files if not image_pattern.match_sample_name(f)]
    if unmatched and image_suffix is None:
        raise InputError(
            f'{format_truncated_list(unmatched)} in {images}: not named like the '
            'images that have masks. Rename them, or exclude them with --image-suffix.'
        )
    return Pairing(
        image_pattern._replace(subdirectory=image_subdirectory),
        mask_pattern._replace(subdirectory=mask_subdirectory),
    )


def _select_pairing(
    image_candidates: Iterator[_Candidate], mask_candidates: list[_Candidate]
) -> Pairing | None:
    """Return the first pairing with the most pairs, or None if none has a pair."""
    max_pair_count = 0
    # Equivalent pairings have the same key. Each value includes an example pair.
    best: dict[int, tuple[Pairing, tuple[str, str]]] = {}
    for image_pattern, images in image_candidates:
        for mask_pattern, masks in mask_candidates:
            names = images.keys() & masks.keys()
            if len(names) > max_pair_count:
                max_pair_count, best = len(names), {}
            if names and len(names) == max_pair_count:
                pairs = frozenset((images[name], masks[name]) for name in names)
                pairing = Pairing(image_pattern, mask_pattern)
                best.setdefault(hash(pairs), (pairing, min(pairs)))
    if len(best) > 1:
        examples = [' with '.join(example) for _, example in best.values()]
        raise InputError(
            f'The files have {len(best)} possible pairings: '
            f'{format_truncated_list(examples, 4)}. Select one with --mask-suffix or '
            '--image-suffix.'
        )
    return next((pairing for pairing, _ in best.values()), None)


def _list_files(directory: Path, suffixes: tuple[str, ...], option: str) -> list[str]:
    """Return the relative paths of the files in `directory` that end in `suffixes`."""
    if not directory.is_dir():
        raise InputError(f'{option} must be an existing directory, got {directory}.')
    files = [os.path.relpath(file, directory) for file in iter_visible_files(directory)]
    if unsupported := [f for f in files if f.lower().endswith(UNREAD_SUFFIXES)]:
        raise InputError(
            f'{directory} contains {format_truncated_list(unsupported)}, in an '
            'unsupported format. Convert those files to PNG, or move them elsewhere.'
        )
    matches = [normalize_name(f) for f in files if f.lower().endswith(suffixes)]
    if not matches:
        raise InputError(
            f'{directory} contains no file that ends in {", ".join(suffixes)}. Check '
            f'{option}.'
        )
    return matches


def _list_common_affixes(stems: list[str], *, is_suffix: bool) -> list[str]:
    """Return '' and the prefixes or suffixes of many `stems`, in order of length."""
    counts: Counter[str] = Counter()
    for stem in stems:
        tokens = _TOKEN.findall(stem.lower())
        # In `SCENE/mask.png`, the entire file name is the suffix.
        max_length = len(tokens) if is_suffix else len(tokens) - 1
        for length in range(1, min(max_length, _MAX_AFFIX_TOKENS) + 1):
            counts[''.join(tokens[-length:] if is_suffix else tokens[:length])] += 1
    common = [a for a, n in counts.most_common(_MAX_AFFIX_COUNT) if n >= len(stems) / 6]
    if not is_suffix:
        # The separator in `image_3` belongs to the prefix.
        common = [a for a in common if all(counts[a + s] < counts[a] for s in '_- ')]
    return ['', *sorted(common, key=len)]


def _iter_candidates(
    files: list[str], suffix: str | None, prefix: str | None = None
) -> Iterator[_Candidate]:
    """Yield each pattern that matches any of `files`. A None affix is detected."""
    stems = [Path(file).stem for file in files]
    extensions = sorted({Path(file).suffix.lower() for file in files})
    prefixes = (
        _list_common_affixes(stems, is_suffix=False) if prefix is None else [prefix]
    )
    suffixes = (
        _list_common_affixes(stems, is_suffix=True) if suffix is None else [suffix]
    )
    if suffix and suffix.lower().endswith(MASK_SUFFIXES):
        extensions = ['']
    for start, end in itertools.product(prefixes, suffixes):
        pattern = FilePattern(start, tuple(end + extension for extension in extensions))
        matches = {name: f for f in files if (name := pattern.match_sample_name(f))}
        if matches:
            yield pattern, matches


def _detect_subdirectories(files: list[str], directory: Path) -> tuple[str, str]:
    """Return the names in a layout such as `SCENE/images` with `SCENE/masks`."""
    parents = {f'{file.rpartition("/")[0]}/' for file in files if '/' in file}
    scenes: dict[str, set[str | None]] = defaultdict(set)
    for parent in parents:
        for name in parent.split('/')[:-1]:
            scenes[name].add(remove_subdirectory(parent, name))
    scores = {
        (image, mask): (len(common_scenes), bool(_IMAGE_WORD.search(image)))
        for mask in filter(_MASK_WORD.search, scenes)
        for image in itertools.filterfalse(_MASK_WORD.search, scenes)
        if (common_scenes := scenes[image] & scenes[mask])
    }
    best_score = max(scores.values(), default=None)
    best = sorted(names for names, score in scores.items() if score == best_score)
    if len(best) > 1:
        raise InputError(
            f'{directory} has {len(best)} possible pairings of subdirectories: '
            f'{format_truncated_list(list(map(" with ".join, best)), 4)}. Specify '
            f"one, as in --images '{directory}/*/{best[0][0]}' --masks "
            f"'{directory}/*/{best[0][1]}'. If they are splits, pass the validation "
            'directories with --val-images and --val-masks.'
        )
    return best[0] if best else ('', '')


def _select_files(files: list[str], subdirectory: str, option: str) -> list[str]:
    """Return the `files` inside `subdirectory`, without that path component."""
    selected = [p for file in files if (p := remove_subdirectory(file, subdirectory))]
    if not selected:
        raise InputError(
            f"No subdirectory '{subdirectory}' has images. Check {option}."
        )
    return selected


def _list_mask_candidates(files: list[str], directory: Path) -> list[_Candidate]:
    """Return the patterns that identify masks among images in the same directory."""
    candidates = [
        (pattern, matches)
        for pattern, matches in _iter_candidates(files, None)
        if _MASK_WORD.search(pattern.prefix + pattern.suffixes[0])
        and len(matches) < len(files)
    ]
    # Next to JPEG images, the PNG files are the masks.
    png_count = sum(file.lower().endswith('.png') for file in files)
    if not candidates and 0 < png_count < len(files):
        candidates = list(_iter_candidates(files, '.png'))
    if not candidates:
        raise InputError(
            f'{directory} contains both images and masks, and no name identifies '
            'the masks. Pass --mask-suffix or --mask-prefix, or name their '
            "subdirectories, as in --images 'DIR/*/images' --masks 'DIR/*/masks'."
        )
    return candidates
