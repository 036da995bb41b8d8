"""The stored index: its structures, the cache through which kernels read them, and their writer."""
