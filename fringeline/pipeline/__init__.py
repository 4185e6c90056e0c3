"""Settings, the stages of each mode, and the live and batch runners."""
