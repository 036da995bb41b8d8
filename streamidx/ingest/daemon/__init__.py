"""Running sources: runner.py gives each a thread, and sink.py commits what they read."""
