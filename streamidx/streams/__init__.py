"""Questions about the stream itself: standing queries on arrivals, and trends."""
