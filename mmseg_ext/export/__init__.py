"""Export a model for deployment."""
