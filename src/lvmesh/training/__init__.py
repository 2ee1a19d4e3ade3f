"""Building a model from labelled scans."""
