"""The framework: modes, stages, settings, state and the executor. It knows no physics."""
