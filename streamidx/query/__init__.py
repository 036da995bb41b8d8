"""Questions put to one snapshot: search, filters, snippets, duplicates, classification."""
