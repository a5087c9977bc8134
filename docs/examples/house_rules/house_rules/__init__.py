"""A team's own rules. After `pip install` of this project, every command runs them."""
