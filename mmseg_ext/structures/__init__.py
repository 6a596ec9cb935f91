"""Typed records that the packages exchange."""
