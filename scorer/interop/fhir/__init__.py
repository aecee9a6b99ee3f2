"""Maps FHIR R4 resources to `interop.messages`."""
