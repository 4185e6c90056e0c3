"""Plain array functions that turn maps into numbers: regions, surface figure and focus."""
