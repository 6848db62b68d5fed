"""Files to columns or hashed blocks, and results back to files."""
