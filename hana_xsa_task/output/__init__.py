"""This package lays out and writes what a user reads: reports, tables and JSON."""
