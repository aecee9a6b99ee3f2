"""The gateway service: it listens for HL7 v2 and FHIR, and publishes events."""
