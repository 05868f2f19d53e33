"""HTCondor's transfer plugin for s3:// URLs.

Each worker runs a copy of this folder with its image's own Python. So it has only the standard library of Python 3.9,
and imports nothing else of ours.
"""
