load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//visibility:private"])

library(
    name = "data_section",
    deps = [
        ":section",
        "//common:text",
        "//dataset:limits",
        "//dataset/format:options",
        "//dataset/input:encoding",
    ],
)

library(
    name = "job",
    visibility = ["//:from_worker"],
    deps = [
        ":checkpoint_settings",
        ":data_section",
        ":online_section",
        ":online_settings",
        ":optimizer_section",
        ":section",
        ":storage_sections",
        "//common:cores",
        "//common:status",
        "//common:text",
        "//dataset:file_reader",
        "//dataset/input:encoding",
        "//gpu:settings",
        "//model:spec",
        "//table:spec",
    ],
)

library(
    name = "optimizer_section",
    deps = [
        ":section",
        "//table:spec",
    ],
)

library(
    name = "section",
    deps = [
        ":value",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "value",
    deps = [
        ":nesting",
        "//common:status",
        "//common:text",
        "@env//:toml",
    ],
)

unit_test(
    name = "job_test",
    deps = [
        ":job",
        "//tests/support:fakes",
    ],
)

library(name = "checkpoint_settings")

library(
    name = "storage_sections",
    deps = [
        ":checkpoint_settings",
        ":section",
        "//common:storage_settings",
        "//dataset:files",
    ],
)

library(name = "nesting")

library(
    name = "online_section",
    deps = [
        ":online_settings",
        ":section",
        "//common:text",
    ],
)

library(
    name = "online_settings",
    deps = [
        "//common:clock",
        "//table:shrink_rule",
    ],
)
