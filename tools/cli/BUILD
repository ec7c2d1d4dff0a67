load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "cli",
    exclude = ["main"],
    deps = [
        "//common",
        "@env//:cli11",
    ],
)

cc_binary(
    name = "parashard",
    srcs = [
        "main.cc",
        "//python:version",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":cli",
        "//communicator/cluster",
        "//table/index",
        "//tools/cli/checkpoint",
        "//tools/cli/commands",
        "//tools/launch",
        "@env//:cli11",
    ],
)
