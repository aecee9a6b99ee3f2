"""The ward page and its JSON API, which show the published rows."""

PORT = 8080
