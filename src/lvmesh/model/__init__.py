"""What is learned: shape, motion and appearance, and the file that holds them."""
