load("//tools/bazel:defs.bzl", "library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

library(
    name = "support",
    exclude = [
        "matchers",
        "reference_model",
    ],
    deps = [
        "//common",
        "//common/io",
        "//common/os",
        "//communicator/transport",
        "//table",
    ],
)

library(
    name = "matchers",
    units = ["matchers"],
    deps = [
        "//common",
        "@env//:gtest",
    ],
)

library(
    name = "reference_model",
    units = ["reference_model"],
    deps = [
        ":matchers",
        "//common",
        "//dataset/batch",
        "//model",
        "//table",
    ],
)
