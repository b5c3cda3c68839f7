"""What a user reads: reports, tables and diagnostics, with secrets hidden."""
