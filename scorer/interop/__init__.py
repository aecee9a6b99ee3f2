"""HL7 v2 and FHIR as pure mapping. Each maps to `messages`, and `router` finds their stays."""
