"""What all parts share: runs, the interface of a scheduler, results and errors."""
