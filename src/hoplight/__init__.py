"""Recommendations that say why."""
