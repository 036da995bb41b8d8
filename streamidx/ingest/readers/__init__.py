"""From the bytes of one file to its records, a reader for each format. formats.py lists them."""
