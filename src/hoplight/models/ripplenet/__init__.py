"""RippleNet: a history spreads through the knowledge graph, and each candidate attends to what it reaches."""
