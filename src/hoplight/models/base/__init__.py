"""What a model must do, and the base classes that do most of it."""
