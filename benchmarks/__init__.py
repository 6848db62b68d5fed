"""Races gramian against its peers: `python -m benchmarks --help`."""
