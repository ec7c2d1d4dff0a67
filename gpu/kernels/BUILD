load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_gpu"])

library(
    name = "kernels",
    deps = [
        "//common",
        "//table",
        "//table/lifecycle",
        "//table/optimizer",
    ],
)

unit_tests(deps = [
    "//gpu/model",
    "//gpu/table",
    "//table",
    "//tests/support",
    "//tests/support:reference_model",
    "//tests/support/gpu:shuffled_backend",
])
