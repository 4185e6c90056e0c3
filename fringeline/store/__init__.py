"""Recordings, and results as NPZ and TIFF files."""
