"""Pinned downloads and the worker image, for both the local pool and the nodes."""
