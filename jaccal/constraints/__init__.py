"""Rules between answers: what they allow, what follows from them, and who breaks them."""
