"""The dense arithmetic as graphs, each written once for TensorRT, PyTorch and training."""
