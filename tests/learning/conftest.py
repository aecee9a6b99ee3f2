from tests.kafka_fixtures import kafka  # noqa: F401
