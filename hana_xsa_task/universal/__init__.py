"""This package runs tasks of Universal Controller, for the extension and the script template."""
