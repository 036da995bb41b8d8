"""Measuring an index on judged queries and on labelled documents."""
