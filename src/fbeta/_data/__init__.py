"""From a user's arguments to a checked `Task`, whatever stores the arrays."""
