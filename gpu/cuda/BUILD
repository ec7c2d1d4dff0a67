load("@cuda//:toolkit.bzl", "HAS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:cuda.bzl", "cuda_library")
load("//tools/bazel:defs.bzl", "library", "unit_tests")

library(
    name = "entry_point",
    units = ["entry_point"],
    visibility = ["//tests/support/gpu:__pkg__"],
    deps = ["//gpu/device"],
)

library(
    name = "loader",
    data = select({
        "//tools/bazel:sanitized": [],
        "//conditions:default": [":libparashard_cuda.so"] if HAS_CUDA else [],
    }),
    linkopts = ["-ldl"],
    units = ["loader"],
    visibility = ["//:from_gpu"],
    deps = [
        ":entry_point",
        "//common",
        "//communicator/cluster",
        "//gpu/device",
    ],
)

cuda_library(
    name = "libparashard_cuda.so",
    srcs = [
        "blas.cc",
        "blas.h",
        "context.cc",
        "context.h",
        "cuda_backend.cc",
        "cuda_backend.h",
        "entry.cc",
        "event.h",
        "failure.cc",
        "failure.h",
        "kernels.h",
        "library_search.cc",
        "library_search.h",
        "nccl_links.h",
        "vendor_library.cc",
        "vendor_library.h",
    ],
    kernels = "kernels.cu",
    visibility = ["//:from_gpu"],
    with_nccl = "nccl_links.cc",
    without_nccl = "no_nccl.cc",
    exports = "exports.lds",
    deps = [
        ":entry_point",
        "//gpu/kernels",
        "//gpu/nccl",
    ],
)

unit_tests(
    local_defines = select({
        "//tools/bazel:sanitized": ["HAS_CUDA=0"],
        "//conditions:default": ["HAS_CUDA=%d" % (1 if HAS_CUDA else 0)],
    }),
    names = ["loader_test"],
    deps = [":loader"],
)

library(
    name = "library_search",
    linkopts = ["-ldl"],
    units = ["library_search"],
)

# Empty libraries under cuBLAS's names.
[cc_binary(
    name = "empty/libcublas.so.%d" % major,
    testonly = True,
    linkopts = ["-Wl,-soname,libcublas.so.%d" % major],
    linkshared = True,
) for major in (12, 13)]

unit_tests(
    data = [
        ":empty/libcublas.so.12",
        ":empty/libcublas.so.13",
    ],
    names = ["library_search_test"],
    deps = [":library_search"],
)
