"""Each check takes the inventory, and yields what does not fit with a next step."""
