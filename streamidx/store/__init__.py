"""All SQL: connections, the write lock, tables and blobs."""
