"""onnxdoc's own rules: a folder for each family, a file for each rule."""
