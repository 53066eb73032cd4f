"""Metrics, evaluators and intervals: how models do on held-out data."""
