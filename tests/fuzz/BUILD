load("//tools/bazel:defs.bzl", "library")
load("//tools/bazel:fuzz.bzl", "fuzz_target")

package(default_testonly = True)

fuzz_target(
    name = "checkpoint",
    data = ["//tests/stored:model"],
    deps = ["//model"],
)

fuzz_target(name = "log")

fuzz_target(name = "message")

library(
    name = "fuzz",
    exclude = [
        "checkpoint",
        "entry",
        "log",
        "message",
        "seeds",
    ],
    deps = [
        "//checkpoint",
        "//checkpoint/convert",
        "//communicator/client",
        "//coordinator",
        "//proto:model",
        "//proto:server_folder",
        "//server",
        "//tests/support",
    ],
)

library(
    name = "entry",
    units = ["entry"],
    deps = [":fuzz"],
    alwayslink = True,
)

library(
    name = "seeds_test",
    features = ["test_code"],
    units = ["seeds"],
    deps = [
        ":fuzz",
        "//tests/support:matchers",
        "@env//:gtest_main",
    ],
    alwayslink = True,
)
