"""The best rule for new scores, from labelled ones."""
