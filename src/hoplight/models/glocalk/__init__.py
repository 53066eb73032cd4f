"""GLocal-K: an auto-encoder over the rating matrix, with local and global kernels."""
