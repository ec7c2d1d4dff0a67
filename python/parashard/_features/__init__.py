"""Raw feature values: their text, and the keys that they hash to."""
