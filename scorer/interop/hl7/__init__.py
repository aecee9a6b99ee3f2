"""HL7 v2 messages to notices, and their acknowledgements."""
