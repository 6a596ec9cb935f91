"""Prediction from checkpoints and exported files."""

from .file_prediction import PredictionSummary, predict_files
from .predictor import Prediction, Predictor

__all__ = ['Prediction', 'PredictionSummary', 'Predictor', 'predict_files']
