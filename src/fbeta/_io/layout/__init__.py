"""Which column plays which part, as a `Plan`. Without firm evidence, the user is asked."""
