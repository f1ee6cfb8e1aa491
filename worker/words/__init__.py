"""Machine words, and the arrays and hash tables made of them."""
