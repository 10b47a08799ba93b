"""What is written to disk: files that appear whole, and the formats that users keep."""
