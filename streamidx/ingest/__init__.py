"""Files and streams in: reading.py gives their rows, and loading.py writes those to an index."""
