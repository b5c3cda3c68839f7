"""The types that all other packages share: runs, results, errors, and the interface of a system."""
