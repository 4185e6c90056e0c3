"""The live window. It knows results, not algorithms."""
