"""Audio, label and Praat files."""
