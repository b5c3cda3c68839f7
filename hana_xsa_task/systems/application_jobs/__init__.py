"""This package drives the application jobs of S/4HANA Cloud, BTP ABAP and IBP.

It uses SAP's OData V2 service for external schedulers. Begin with `client.py`.
"""
