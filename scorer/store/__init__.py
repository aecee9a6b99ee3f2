"""The store: one SQLite file that holds what the topics hold under Kafka.

`database` is the file and its transactions, `log` and `compacted` are its two kinds of topic, and `store`
puts them together. `history` reads a stay back, and `backup` copies the file.
"""
