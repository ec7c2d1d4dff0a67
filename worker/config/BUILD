load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_worker"])

library(
    name = "config",
    deps = [
        "//common",
        "//common/io",
        "//common/os",
        "//dataset",
        "//dataset/features",
        "//dataset/format",
        "//dataset/input",
        "//dataset/schema",
        "//gpu",
        "//model",
        "//table",
        "//table/lifecycle",
        "//worker/config/toml",
    ],
)

unit_tests(deps = [
    ":config",
    "//tests/support",
])
