"""From a PyTorch module to a verified model for a Jetson: python export_pytorch.py OUT.onnx.

It needs torch and onnxscript.
"""

import sys

import torch

import onnxdoc

network = torch.nn.Sequential(
    torch.nn.Conv2d(3, 16, 3, stride=2, padding=1),
    torch.nn.ReLU(),
    torch.nn.ConvTranspose2d(16, 2, 3, stride=2, padding=1, output_padding=1),
).eval()
sample = torch.randn(1, 3, 64, 64)
exported = torch.onnx.export(network, (sample,), input_names=["image"], dynamo=True)

result = onnxdoc.fix(
    exported.model_proto,
    output=sys.argv[1],
    target="jetpack-4.6",
    inputs={"image": sample.numpy()},
)
result.raise_for_errors()
for finding in result.applied:
    print("fixed:", finding.message)
print("parity", result.evidence.parity)
print(result.build_command)
