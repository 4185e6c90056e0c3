"""Array functions for holograms and wrapped phase."""
