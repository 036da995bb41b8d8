"""Work on a whole index: bulk writes, backup, repair and reindexing."""
