"""What `evaluate` returns, as frames, as text and as a page."""
