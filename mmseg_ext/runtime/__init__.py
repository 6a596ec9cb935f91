"""Devices, precision, seeding, threads and progress."""
