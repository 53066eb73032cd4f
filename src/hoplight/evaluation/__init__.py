"""Metrics, and the held-out questions on which models are compared."""
