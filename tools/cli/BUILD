load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "library")

library(
    name = "cli",
    exclude = ["main"],
    visibility = ["//python/binding:__pkg__"],
    deps = [
        "//common",
        "//communicator/cluster",
        "//python:version",
        "//table/index",
        "//tools/cli/checkpoint",
        "//tools/cli/commands",
        "//tools/launch",
        "@env//:cli11",
    ],
)

cc_binary(
    name = "parashard",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [":cli"],
)
