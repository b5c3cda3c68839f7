"""An operator for Apache Airflow. It needs the extra `airflow`, and nothing else imports it."""

from .operator import HanaXsaOperator

__all__ = ["HanaXsaOperator"]
