"""The worker behind `msofa serve` and `msofa run`.

`processor` scores records, and `checkpoints` saves and recovers its state. Neither talks to a broker.
`loop` runs them on Kafka, through `faust_driver`. `serve` starts that loop and the HTTP listener.
`store_driver` runs them on the store.
"""
