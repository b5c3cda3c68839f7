"""This package has the clock, waits that a cancel can end, retries and parallel work."""
