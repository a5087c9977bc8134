from .._table import Row


class Restriction(Row):
    """A form of an operator that the target refuses."""
