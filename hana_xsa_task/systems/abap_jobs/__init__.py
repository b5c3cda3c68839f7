"""This package drives classic ABAP background jobs (SM36 and SM37).

It uses XBP, SAP's interface for external schedulers. Begin with `client.py`.
"""
