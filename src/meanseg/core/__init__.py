"""Summarise, climb, paint: from pixels to weighted points and back."""
