from .._table import Row


class Misread(Row):
    """A form of an operator that the target builds, and computes differently."""

    def __post_init__(self) -> None:
        self.is_misread = True
        super().__post_init__()
