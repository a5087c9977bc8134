"""A package that apt, dpkg or yum cannot install."""

from onnxdoc.kit.logs import Clue, Stage

from ._advice import of_config, of_machine

SIGNATURES = [
    of_machine(
        "package-conflict",
        (
            "Depends: <package> (<>) but",
            "Depends: <package> but it is not",
            "you have held broken packages",
        ),
        "apt cannot install a matching set of packages[[, because of {package}]]. It takes the "
        "newest of each, and TensorRT's need one exact version and its CUDA.",
        "Give the same =VERSION for every libnvinfer, libnvonnxparsers and tensorrt package, or "
        "pin the repository. CUDA must come from apt too; otherwise use the tar archive.",
        follows=("jetpack-conflict",),
        stage=Stage.START,
    ),
    of_machine(
        "package-conflict",
        (
            "Version <> for '<package>' was not found",
            "Unable to locate package <>nvinfer",
            "Unable to locate package <>tensorrt",
            "Package '<package>' has no installation candidate",
            "No package <package> available",
            "No match for argument: <package>",
        ),
        "The system's repositories do not have that package[[ ({package})]] in that version.",
        "Add NVIDIA's repository for this system or JetPack, and run 'apt-get update'. Choose from "
        "what 'apt-cache madison' lists: each release exists for only some CUDAs, and its major "
        "version is in the package's name.",
        when=lambda line: not line.endswith(".deb"),
        stage=Stage.START,
    ),
    of_config(
        "bad-path",
        ("Unable to locate package <>.deb",),
        "apt takes the name of a file for that of a package.",
        "Give it as a path, with ./ before it, or use 'dpkg -i'.",
        stage=Stage.START,
    ),
    of_machine(
        "jetpack-conflict",
        ("nvidia-jetpack : Depends: <package> (<>) but",),
        "apt cannot install JetPack's packages[[, because of {package}]].",
        "They need the very Ubuntu and L4T release that they were made for: check the system and "
        "NVIDIA's entry in apt's sources against it. 'apt-get install' on that package names what it lacks.",
        stage=Stage.START,
    ),
    of_machine(
        "repository-key",
        ("public key is not available: NO_PUBKEY", "The repository <> is not signed"),
        "apt does not have the key that signs a repository.",
        "Install NVIDIA's cuda-keyring package, as its key changed in 2022; in an old image, "
        "remove its entries from sources.list.d first. For a local repository, copy the keyring "
        "in its folder under /var to /usr/share/keyrings.",
        quotes=True,
        stage=Stage.START,
    ),
    of_machine(
        "repository-key",
        ("Conflicting values set for option Signed-By",),
        "A repository is listed twice, with different keys.",
        "Remove the older entry from /etc/apt/sources.list and sources.list.d.",
        stage=Stage.START,
    ),
    of_machine(
        "package-conflict",
        ("trying to overwrite <>which is also in package <package>",),
        "Two packages hold the same file; the one that is installed is {package}.",
        "Purge that one, run 'apt --fix-broken install', and take all of NVIDIA's packages from "
        "one repository.",
        stage=Stage.START,
    ),
    of_machine(
        "package-conflict",
        ("before installing new version: Invalid cross-device link",),
        "dpkg cannot replace a file that NVIDIA's runtime mounts from the host.",
        "Use the mounted TensorRT and CUDA, or install them in a container that runs without that "
        "runtime.",
        stage=Stage.START,
    ),
]

LOG_CLUES = [
    Clue(
        "package-conflict",
        r"Depends: (?:python3|libc6|libstdc\+\+6|libtinfo\d|libssl)",
        "The repository is for another release of this system: use the one for yours, or pip's "
        "wheel.",
    ),
]
