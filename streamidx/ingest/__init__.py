"""Files and streams in: readers, watched folders, tailed files and the daemon's loop."""
