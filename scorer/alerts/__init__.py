"""Trends and alerts, as pure functions of a stay's rows. docs/alerts.md states the rules."""
