"""Kills, damage, daemons and servers: long in the suites, and short in the tests."""
