"""Near-duplicates: all pairs above a cosine, and those of new arrivals."""
