"""Application jobs of S/4HANA Cloud, BTP ABAP and IBP: an OData V2 service."""
