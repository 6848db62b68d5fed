"""How code runs: compiled kernels and the thread pool. Nothing here knows about models."""
