"""What is known about users and items as of a moment: the ranker's named features, and what they are computed from."""
