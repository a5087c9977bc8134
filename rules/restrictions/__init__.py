"""Forms of supported operators that the parser refuses."""
