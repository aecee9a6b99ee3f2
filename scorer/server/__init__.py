"""The services put together on the store: `msofa run`, and the store's filling from Kafka's topics."""
