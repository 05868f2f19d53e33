"""Parallel jobs, whose members start together or not at all."""
