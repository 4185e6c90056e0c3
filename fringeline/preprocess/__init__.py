"""Array functions that turn raw frames into what the networks read."""
