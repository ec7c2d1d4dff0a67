load("@cuda//:toolkit.bzl", "HAS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:folder.bzl", "folder")
load("//tools/bazel:python.bzl", "MODULE_SUFFIXES")

SOURCES = glob(
    [
        "*.py",
        "parashard/**",
    ],
    exclude = ["**/__pycache__/**"],
)

COMMAND = {"//tools/cli:parashard": "parashard/_bin/parashard"}

CUDA = {"//gpu/cuda:libparashard_cuda.so": "parashard/libparashard_cuda.so"} if HAS_CUDA else {}

# What goes on PYTHONPATH.
folder(
    name = "site",
    srcs = SOURCES,
    placed = COMMAND | CUDA | {"//python/binding:_core.abi3.so": "parashard/_core.abi3.so"},
)

MODULES = {
    "//python/binding:_core" + suffix: "parashard/_core" + suffix
    for suffix in MODULE_SUFFIXES.values()
}

# The same for every Python and every supported driver. `./dev wheel` adds the libraries.
folder(
    name = "wheel_site",
    srcs = SOURCES,
    placed = COMMAND | MODULES | {"//gpu/cuda:cuda12/libparashard_cuda.so": "parashard/libparashard_cuda.so"},
    tags = ["manual"],
)

# What pip builds for this machine, which need not download a toolkit that it may have no use for.
folder(
    name = "pip_site",
    srcs = SOURCES,
    placed = COMMAND | MODULES | CUDA,
    tags = ["manual"],
)

genrule(
    name = "version_header",
    srcs = ["parashard/_version.py"],
    outs = ["version.h"],
    cmd = "sed -n 's/^__version__ = /#define PARASHARD_VERSION /p' $< >$@",
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//:from_serving"],
)
