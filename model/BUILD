load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_model"])

library(
    name = "model",
    textual_hdrs = ["features.cc"],
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//dataset/batch",
        "//dataset/features",
        "//dataset/format",
        "//dataset/schema",
        "//table",
        "//table/index",
        "//table/optimizer",
        "@env//:highway",
        "@env//:onednn",
    ],
)

unit_tests(deps = [
    ":model",
    "//common",
    "//model/metrics",
    "//tests/support:reference_model",
    "@env//:highway",
])
