"""The metadata of an exported file, which docs/deploy.md describes."""

import json
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError
from ..structures.metadata import ModelMetadata, get_class_metadata
from ..structures.scale import FixedResize, ResizeRule, ScalePolicy, parse_resize_rule
from ..version import __version__

EXPORT_FORMAT_VERSION = 1


def serialize_export_metadata(
    metadata: ModelMetadata, rule: ResizeRule | None
) -> dict[str, str]:
    """Return the JSON properties of a file whose graph resizes by `rule`."""
    settings = dict(
        format_version=EXPORT_FORMAT_VERSION,
        version=__version__,
        resize=rule.to_config() if isinstance(rule, FixedResize) else None,
        input_scale=rule.to_config() if isinstance(rule, ScalePolicy) else None,
        threshold=metadata.threshold,
        align_corners=metadata.align_corners,
        gated=metadata.is_row_aware,
        image_max_value=metadata.image_max_value,
    )
    properties = dict(metadata.class_metadata._asdict(), mmseg_ext=settings)
    return {key: json.dumps(value) for key, value in properties.items()}


def parse_export_metadata(
    properties: Mapping[str, str], path: Path
) -> tuple[ModelMetadata, ResizeRule | None]:
    """Invert `serialize_export_metadata`. `path` is for error messages."""
    if 'mmseg_ext' not in properties:
        raise InputError(
            f'{path} was not written by mmseg-ext export, so its input format and '
            'classes are unknown. Export its checkpoint.'
        )
    settings = json.loads(properties['mmseg_ext'])
    if settings['format_version'] > EXPORT_FORMAT_VERSION:
        raise InputError(
            f'{path} has format version {settings["format_version"]}, and this '
            f'release reads up to {EXPORT_FORMAT_VERSION}. Upgrade mmseg_ext.'
        )
    metainfo = {key: json.loads(properties[key]) for key in ('classes', 'palette')}
    class_metadata = get_class_metadata(metainfo, len(metainfo['classes']))
    threshold = settings.get('threshold')
    rule_config = settings.get('input_scale') or settings['resize']
    transforms = [dict(rule_config, type='InputScale')] if rule_config else []
    metadata = ModelMetadata(
        class_metadata=class_metadata,
        channel_count=len(class_metadata.classes) if threshold is None else 1,
        threshold=threshold,
        align_corners=settings.get('align_corners', False),
        image_max_value=settings['image_max_value'],
        is_row_aware=settings['gated'],
        test_pipeline=(dict(type='LoadImageFromFile'), *transforms),
        is_scale_known='input_scale' in settings or rule_config is not None,
    )
    return metadata, parse_resize_rule(rule_config) if rule_config else None
