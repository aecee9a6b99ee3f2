"""Kafka's settings, topics, readers and writers, and the embedded broker.

aiokafka is the only client. Its errors do not leave this package: callers get `BrokerError`.
"""
