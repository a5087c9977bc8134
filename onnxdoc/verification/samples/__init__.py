"""Makes and reads the inputs that models are compared on."""
