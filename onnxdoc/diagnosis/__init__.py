"""Rules, their findings, and the pass that runs them."""
