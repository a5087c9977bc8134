from onnxdoc.kit import Value


def outputs_of(start: Value) -> list[Value]:
    """The model's outputs that are copies of this value; none if it has any other use."""
    copies = [start]
    for value in copies:
        if value.graph.owner or any(user.op != "Identity" for user in value.consumers):
            return []
        copies += [user.output for user in value.consumers]
    return [value for value in copies if value.is_output]
