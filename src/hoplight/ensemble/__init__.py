"""`auto`: several models put candidates forward, and one ranker orders them."""
