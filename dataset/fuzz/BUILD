load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//visibility:private"])

library(
    name = "any_input",
    deps = [
        "//dataset:file_reader",
        "//dataset/format:named_slots",
    ],
)

# `./dev fuzz` links it with Clang. Here it is only compiled and linted.
cc_library(
    name = "fuzzer",
    srcs = ["fuzzer.cc"],
    linkstatic = True,
    deps = [":any_input"],
)

unit_test(
    name = "properties_test",
    deps = [
        ":any_input",
        "//common:random",
    ],
)
