"""The rules of a launch. Reports through events, never prints, and fits any `Scheduler`."""
