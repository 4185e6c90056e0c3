"""Recordings, and results as NPZ and TIFF files, CSV logs, pictures and movies."""
