load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

library(
    name = "gpu",
    exclude = [
        "fake_cuda",
        "fake_links",
        "shuffled_backend",
    ],
    deps = [
        ":fake_links",
        "//communicator/client",
        "//gpu/device",
        "//gpu/pass",
        "//table",
        "//table/optimizer",
        "//tests/support",
        "//tests/support:matchers",
        "//tests/support/cluster",
    ],
)

library(
    name = "shuffled_backend",
    copts = select({
        "//tools/bazel:sanitized": [],
        "//conditions:default": [
            "-fsanitize=address,alignment",
            "-fsanitize-trap=alignment",
            "-DNDEBUG_SANITIZER",
        ],
    }),
    features = ["no_precompiled_header"],
    linkopts = select({
        "//tools/bazel:sanitized": [],
        "//conditions:default": ["-fsanitize=address"],
    }),
    units = ["shuffled_backend"],
    deps = [
        "//common",
        "//gpu/device",
        "//gpu/kernels",
    ],
)

cc_binary(
    name = "libfake_cuda.so",
    srcs = ["fake_cuda.cc"],
    linkshared = True,
    deps = [
        ":fake_links",
        "//gpu/cuda:entry_point",
    ],
)

library(
    name = "fake_links",
    units = ["fake_links"],
    deps = [
        "//communicator/collective/algorithms",
        "//gpu/device",
        "//gpu/nccl",
    ],
)
