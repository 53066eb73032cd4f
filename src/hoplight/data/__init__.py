"""Clean tables as integers: the catalogue, its graph, the event log and the ways to split it."""
