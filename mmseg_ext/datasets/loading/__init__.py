"""From samples to training batches."""
