"""Numerical pieces that know nothing of recommending: layers, sparse and dense products, top-k, and item tables."""
