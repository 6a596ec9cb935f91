"""Backends, which execute the forward passes that the pipeline requests."""
