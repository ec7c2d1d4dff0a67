load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

cc_binary(
    name = "parashard",
    srcs = [
        "main.cc",
        "//python:version",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":checkpoint_commands",
        ":commands",
        ":stray_arguments",
        "//communicator/cluster:role",
        "//table:shards",
        "//tools/launch:launch_flags",
        "@env//:cli11",
    ],
)

library(
    name = "checkpoint_commands",
    srcs = [
        "checkpoint_export.cc",
        "checkpoint_get.cc",
        "checkpoint_import.cc",
        "checkpoint_list.cc",
        "checkpoint_rollback.cc",
    ],
    deps = [
        ":process",
        "//checkpoint:builder",
        "//checkpoint:chains",
        "//checkpoint:paddle_row",
        "//checkpoint:reader",
        "//checkpoint:rollback",
        "//checkpoint:safetensors",
        "//checkpoint:versions",
        "//common:flat",
        "//common:json",
        "//common:text",
        "//dataset:limits",
        "//dataset:raw_rows",
        "//dataset/input:compression",
        "//model:card",
        "//table:day",
        "//worker:folder_claim",
        "//worker:position",
        "//worker:stored_card",
        "@env//:json",
    ],
)

library(
    name = "click_logs",
    deps = ["//common:random"],
)

library(
    name = "commands",
    srcs = [
        "data_check.cc",
        "demo.cc",
        "launch.cc",
        "predict.cc",
        "serve.cc",
        "status.cc",
        "train.cc",
    ],
    deps = [
        ":click_logs",
        ":process",
        ":result_text",
        ":server_report",
        ":start_cluster",
        ":train_flags",
        "//common:allocator",
        "//common:completion",
        "//common:cores",
        "//common:flat",
        "//common:json",
        "//common:out_of_memory",
        "//common:printable",
        "//common:text",
        "//communicator/cluster:role",
        "//communicator/transport:channel",
        "//communicator/transport:metrics_endpoint",
        "//communicator/transport:settings",
        "//model:card",
        "//server",
        "//server:defaults",
        "//server:job_server",
        "//server/follower",
        "//tools/launch:launch_flags",
        "//tools/launch:launcher",
        "//worker:data_report",
        "//worker:predictor",
        "//worker:trainer",
        "//worker/job",
        "@env//:json",
    ],
)

library(
    name = "console",
    deps = [
        "//common:clock",
        "//common:descriptor",
        "//common:printable",
        "//common:text",
        "//common:variables",
        "//common:work_queue",
        "//worker:progress",
    ],
)

library(
    name = "process",
    deps = [
        ":console",
        "//common:allocator",
        "//common:cancellation",
        "//common:descriptor",
        "//common:out_of_memory",
        "//common:printable",
        "//common:signals",
        "//common:termination",
        "//common:text",
        "//communicator/transport:host",
        "//tools/launch:launcher_link",
    ],
)

library(
    name = "result_text",
    deps = [
        "//common:json",
        "//common:text",
        "//worker:trainer",
        "//worker/job",
        "@env//:json",
    ],
)

library(
    name = "server_report",
    deps = [
        "//common:metrics",
        "//common:text",
        "//proto:status",
        "@env//:json",
    ],
)

library(
    name = "start_cluster",
    deps = [
        ":process",
        ":train_flags",
        "//common:cores",
        "//common:text",
        "//communicator/cluster:engine",
        "//communicator/cluster:visible_gpus",
        "//communicator/transport:settings",
        "//tools/launch:launcher",
        "//tools/launch:surroundings",
        "//worker:folder_claim",
        "//worker:job_files",
        "//worker/job",
    ],
)

library(
    name = "stray_arguments",
    deps = [
        "//common:text",
        "@env//:cli11",
    ],
)

library(name = "train_flags")
