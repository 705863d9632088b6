"""ClusTree (Kranen, Assent, Baldauf and Seidl 2011)."""
