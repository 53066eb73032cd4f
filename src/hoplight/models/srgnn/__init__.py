"""SR-GNN: a session is a small graph, and a gated network reads the next click off it."""
