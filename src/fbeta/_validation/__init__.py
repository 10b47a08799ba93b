"""Cross-validation: what an approach scores on rows that it has not seen."""
