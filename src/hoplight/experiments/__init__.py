"""Tests of a site's placements: who gets which variant, what events are credited to, and what the counts show."""
