"""What is maximised, and under which constraints, as functions of the confusion counts."""
