"""Recordings: OME-Zarr folders that hold raw frames, results, and all that a replay needs."""
