"""Training the short-axis networks. Only this package and `long_axis` import PyTorch."""
