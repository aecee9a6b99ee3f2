"""The scoring engine: checked events in, hourly rows out. `engine` runs a file and `live` runs a feed."""
