"""HL7 v2 and FHIR without any network code: `hl7` and `fhir` map to `messages`, `router` makes events."""
