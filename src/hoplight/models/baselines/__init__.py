"""Simple, strong models that the others have to beat."""
