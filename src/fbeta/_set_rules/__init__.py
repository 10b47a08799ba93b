"""``method="expected"``: rules that decide each row, image or basket from its own scores."""
