"""What every package shares: errors, arrays, messages, threads and safe files."""
