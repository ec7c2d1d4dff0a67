load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_table"])

library(
    name = "rows",
    deps = [
        "//common",
        "//common/os",
        "//table/index",
    ],
)

unit_tests(deps = [
    ":rows",
    "//common",
    "//tests/support",
])
