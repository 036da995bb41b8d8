"""Sources that keep changing: watched folders, tailed files and standard input. runner.py runs them."""
