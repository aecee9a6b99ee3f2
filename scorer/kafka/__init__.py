"""Kafka's settings, topics, readers and writers, and the embedded broker.

No type or error of confluent-kafka leaves this package. Callers get `TopicRecord` and `BrokerError`.
"""
