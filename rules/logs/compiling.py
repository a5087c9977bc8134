"""A program or a plugin that does not compile or link."""

from onnxdoc.kit.logs import Stage

from ._advice import ENV, of_machine

SIGNATURES = [
    of_machine(
        "missing-headers",
        (
            "NvInfer.h: No such file",
            "NvOnnxParser.h: No such file",
            "cuda_runtime_api.h: No such file",
            "cannot find -lnvinfer",
            "cannot find -lnvonnxparser",
            "cannot find -lnvparsers",
            "NvInferPlugin.h: No such file",
            "NvInferRuntime.h: No such file",
            "NvInferVersion.h: No such file",
            "cuda_runtime.h: No such file",
            "Cannot open include file: 'NvInfer",
            'cannot open source file "NvInfer.h',
            "cannot find -lcudart",
            "cannot find -lcudnn",
            "Could NOT find TensorRT (missing",
            "Cannot find TensorRT lib",
            "TENSORRT_LIBRARY<>NOTFOUND",
            "TENSORRT_INCLUDE_DIR<>NOTFOUND",
            "nvinfer_LIB_PATH-NOTFOUND",
            "cannot open input file 'nvinfer",
            "cannot open file 'nvinfer",
        ),
        "The compiler does not find TensorRT or CUDA: {gist}.",
        "Install the development packages, and give their include and lib folders to the build; "
        f"pip's wheel has no headers. nvparsers was removed in 10.0. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "no-cuda-toolkit",
        (
            "Failed building wheel for pycuda",
            "Could not build wheels for pycuda",
            "cuda.h: No such file",
            "nvcc not in path",
            "nvcc: not found",
            "nvcc: command not found",
            "nvcc: No such file",
            "No CMAKE_CUDA_COMPILER could be found",
            "CUDA_HOME environment variable is not set",
            "CUDA_VER is not set",
        ),
        "Something is compiled against CUDA, and the toolkit is not found: {gist}.",
        "Install the CUDA toolkit, put its bin folder on PATH, and set CUDA_HOME (for "
        f"DeepStream's makefiles, CUDA_VER). {ENV}",
        stage=Stage.START,
    ),
]
