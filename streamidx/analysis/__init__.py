"""Text to term counts. Pure: no I/O."""
