"""What the rules for either server's config share."""

from onnxdoc.kit import Binding, ConfigRule, Findings, ServerConfig


def unconfirmed(rule: ConfigRule, config: ServerConfig) -> Findings:
    for setting, doubt in config.unconfirmed():
        advice = f"{doubt} Once it is right, delete the comment above it."
        yield rule.config_note(setting, f"{setting.key} is still to be confirmed.", advice)


def rows_at(config: ServerConfig, output: Binding, batch: int) -> int | None:
    """The size of an output's axis 0 at this batch size, if that can be worked out."""
    shape = (
        config.model.propagated(config.input_sizes(batch))[output.value].shape
        if config.model
        else None
    )
    return shape[0] if shape and isinstance(shape[0], int) else None
