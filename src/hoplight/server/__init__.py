"""A model behind HTTP, with live events and an explorer. Needs the `serve` extra."""
