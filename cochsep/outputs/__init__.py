"""The files of one recording's result."""
