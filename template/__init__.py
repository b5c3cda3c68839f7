"""The Universal Templates, and their build: `python -m template`."""
