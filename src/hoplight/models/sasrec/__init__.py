"""SASRec: causal self-attention over a history, whose last state scores the next item."""
