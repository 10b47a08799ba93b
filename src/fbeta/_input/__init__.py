"""The door: a public function's arguments, checked once and frozen into a `Task`."""
