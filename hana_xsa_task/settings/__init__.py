"""This package reads and validates what a user gives: fields, files and a job's parameters."""
