"""Analyses of models and datasets: receptive fields, attention, entropy and cost."""

from .attention import analyze_attention, record_attention
from .cost import count_macs, count_parameters
from .effective_field import (
    analyze_receptive_field,
    compute_center_gradient,
    compute_effective_sizes,
)
from .hdc import analyze_dilations
from .height import analyze_height, compute_height_entropy
from .receptive_field import compute_layer_fields, compute_receptive_field

__all__ = [
    'analyze_attention',
    'analyze_dilations',
    'analyze_height',
    'analyze_receptive_field',
    'compute_center_gradient',
    'compute_effective_sizes',
    'compute_height_entropy',
    'compute_layer_fields',
    'compute_receptive_field',
    'count_macs',
    'count_parameters',
    'record_attention',
]
