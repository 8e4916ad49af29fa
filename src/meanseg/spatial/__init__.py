"""Regions: connected components, their graph, and the methods that look at where pixels are."""
