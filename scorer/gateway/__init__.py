"""HL7 v2 and FHIR in, events out: each protocol maps to `notices`, and `router` finds their stays."""
