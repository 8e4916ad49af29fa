"""What is measured on segments, and how they are shown."""
