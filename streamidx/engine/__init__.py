"""The writer, the in-memory replica of the term counts, and the search kernels."""
