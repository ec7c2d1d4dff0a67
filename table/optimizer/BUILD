load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_table"])

library(
    name = "optimizer",
    textual_hdrs = ["kernels.cc"],
    deps = [
        "//common",
        "//common/os",
        "@env//:highway",
    ],
)

unit_tests(deps = [
    "//common",
    "//table",
    "//tests/support",
    "@env//:highway",
])
