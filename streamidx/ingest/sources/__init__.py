"""Sources that keep changing: folders, tailed files, tables, topics and standard input. See source.py."""
