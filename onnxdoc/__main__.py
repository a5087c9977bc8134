from onnxdoc.cli import main

main()
