"""The page that `fbeta evaluate --report` writes."""
