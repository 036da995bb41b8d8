"""Where 0.1.0 had the analyzers."""
