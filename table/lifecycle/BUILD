load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_table"])

library(
    name = "lifecycle",
    textual_hdrs = ["uniform.cc"],
    deps = [
        "//common",
        "//table/rows",
        "@env//:highway",
    ],
)

unit_tests(deps = [
    ":lifecycle",
    "//common",
    "@env//:highway",
])
