"""Losses, the training loop and ONNX export. Needs the `train` extra."""
