"""Measuring how well queries are answered."""
