"""Hourly rows as JSON and as files."""
