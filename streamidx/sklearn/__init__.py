"""A vectorizer for scikit-learn that keeps learning. docs/integrations.md explains it."""

from streamidx.sklearn.vectorizer import NotFittedError, StreamingTfidfVectorizer

__all__ = ["NotFittedError", "StreamingTfidfVectorizer"]
