"""The ways to run a pipeline: live, over files, on a cluster and as a benchmark."""
