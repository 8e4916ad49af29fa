"""Mean shift segmentation of pictures, and clustering of points."""

__version__ = "0.1.0"
