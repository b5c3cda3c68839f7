"""What a user gives: the fields, their values and files, and a job's parameters."""
