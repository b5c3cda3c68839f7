"""Time, waits that a cancel can end, and back-off."""
