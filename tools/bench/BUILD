load("@rules_cc//cc:defs.bzl", "cc_binary")

package(default_visibility = ["//tools:__subpackages__"])

cc_binary(
    name = "bench",
    srcs = ["main.cc"],
    deps = [
        "//common",
        "//common/io",
        "//common/os",
        "//tools/bench/cluster",
        "//tools/bench/data",
        "//tools/bench/distributed",
        "//tools/bench/harness",
        "//tools/bench/table",
        "//tools/bench/training",
    ],
)
