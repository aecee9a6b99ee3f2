"""The store: one SQLite file that holds what the topics hold under Kafka.

`database` is the file and its transactions, `log` is a topic that keeps every record, and `store` holds all
the topics. `history` reads a stay back, and `backup` copies the file.
"""
