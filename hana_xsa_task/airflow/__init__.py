"""This package has an operator for Apache Airflow.

It needs the extra `airflow`, and no other part of hana_xsa_task imports it.
"""

from .operator import HanaXsaOperator

__all__ = ["HanaXsaOperator"]
