"""Text files: their bytes, separator, header, quotes and cells."""
