"""The hourly risk row: how it is made, and how it is read back."""
