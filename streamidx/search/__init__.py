"""From a query to its hits: the query tree, filters, MaxScore and exact rescoring."""
