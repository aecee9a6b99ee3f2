"""Maps HL7 v2 messages to `interop.messages`, and writes their acknowledgements."""
