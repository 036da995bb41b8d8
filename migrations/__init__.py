"""The file format, one step per version."""
