"""What the suites share: text, clocks, the oracle, recording and the report."""
