"""What `fringeline bench` does: time a pipeline in another process, from outside."""
