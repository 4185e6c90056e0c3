"""Frames and results over ZeroMQ: the wire format, both ends, control and access."""
