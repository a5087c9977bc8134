"""Types, shapes, constants and symbolic sizes."""
