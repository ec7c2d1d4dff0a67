load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_gpu"])

library(
    name = "device",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//gpu/kernels",
        "//model",
    ],
)

unit_tests(deps = [":device"])
