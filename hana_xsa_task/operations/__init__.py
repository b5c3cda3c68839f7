"""An operator's work around launches. Each operation returns data and prints nothing."""
