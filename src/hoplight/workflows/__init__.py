"""Whole jobs: fit, update, evaluate, tune and inspect."""
