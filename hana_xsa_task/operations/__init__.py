"""This package has the operator's commands other than launches.

They return data and never print.
"""
