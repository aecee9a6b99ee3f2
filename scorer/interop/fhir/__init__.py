"""FHIR R4 resources to notices."""
