from tests.kafka_fixtures import embedded_broker, kafka

__all__ = ["embedded_broker", "kafka"]
