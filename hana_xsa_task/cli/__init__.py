"""This package is the command line, `hana-xsa-task`."""
