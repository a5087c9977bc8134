"""ConvTranspose padding."""
