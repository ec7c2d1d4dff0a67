load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_table"])

library(
    name = "table",
    deps = [
        "//common",
        "//common/concurrency",
        "//proto:table",
        "//table/index",
        "//table/lifecycle",
        "//table/optimizer",
        "//table/rows",
    ],
)

unit_tests(deps = [
    ":table",
    "//common",
    "//table/index",
])
