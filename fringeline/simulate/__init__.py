"""Surfaces, noise and instrument frames, each with its truth."""
