"""What every layer shares: the measure, input checks, sets, chunks and compilation."""
