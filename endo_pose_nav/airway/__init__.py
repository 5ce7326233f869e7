"""The CT airway: loading, ray casting and virtual views."""
