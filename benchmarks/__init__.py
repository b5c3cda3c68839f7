"""How fast we notice a job's end, and what a launch costs: `python -m benchmarks`."""
