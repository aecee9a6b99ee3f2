"""Delivers closed hours and alerts to the patient record, and alerts to a webhook."""
