load("//tools/bazel:defs.bzl", "library", "unit_test")

unit_test(
    name = "communicator_test",
    deps = [
        "//communicator/client:communicator",
        "//tests/support:fake_cluster",
        "//tests/support:in_parallel",
    ],
)

unit_test(
    name = "tables_test",
    deps = [
        "//communicator/client:servers",
        "//table",
        "//tests/support:fake_cluster",
        "//tests/support:in_parallel",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "kill_test",
    size = "large",
    data = ["//tools/cli:parashard"],
    deps = [
        ":server_process",
        "//communicator/transport:zmq_network",
        "//tests/support:fakes",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "lifecycle_test",
    size = "large",
    deps = [
        "//tests/support:fake_cluster",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "memory_test",
    deps = [
        "//tests/support:fake_cluster",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "recovery_test",
    deps = [
        "//checkpoint:format",
        "//communicator/client:communicator",
        "//communicator/cluster:membership",
        "//tests/support:fake_cluster",
        "//tests/support:in_parallel",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "saving_test",
    deps = [
        "//communicator/client:servers",
        "//table:spec_codec",
        "//tests/support:fake_cluster",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "simulation_test",
    deps = [
        "//communicator/client:session",
        "//table:spec_codec",
        "//tests/support:fake_cluster",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "stored_test",
    data = glob([
        "stored/format-1/checkpoint/**",
        "stored/format-1/server/**",
    ]),
    deps = [
        "//tests/support:fake_cluster",
        "//tests/support:stored_tables",
    ],
)

filegroup(
    name = "stored_model",
    srcs = glob(["stored/format-1/job/model/**"]),
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker:__pkg__",
    ],
)

unit_test(
    name = "geo_test",
    deps = [
        "//communicator/client:geo_copy",
        "//tests/support:fake_cluster",
        "//tests/support:fakes",
        "//tests/support:in_parallel",
        "//tests/support:local_parameters",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "lease_test",
    deps = [
        "//communicator/client:pass_client",
        "//communicator/client:servers",
        "//tests/support:durable_options",
        "//tests/support:fake_cluster",
        "//tests/support:held_rows",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "kept_rows_test",
    deps = [
        "//communicator/client:pass_client",
        "//tests/support:durable_options",
        "//tests/support:fake_cluster",
        "//tests/support:held_rows",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "write_back_test",
    deps = [
        "//communicator/client:pass_client",
        "//tests/support:fake_cluster",
        "//tests/support:held_rows",
        "//tests/support:in_parallel",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "pass_test",
    deps = [
        "//gpu:split_pass",
        "//table",
        "//tests/support:pass_trainers",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "device_steps_test",
    deps = [
        "//gpu:model_steps",
        "//tests/support:pass_trainers",
        "//tests/support:reference_model",
        "//tests/support:stored_tables",
    ],
)

library(
    name = "server_process",
    testonly = True,
    deps = [
        "//common:clock",
        "//common:subprocess",
        "//communicator/transport:reserved_port",
        "//tests/support:matchers",
    ],
)

unit_test(
    name = "overload_test",
    data = ["//tools/cli:parashard"],
    deps = [
        ":server_process",
        "//common:flat",
        "//communicator/client:servers",
        "//communicator/transport:zmq_network",
        "//tests/support:fakes",
        "//tests/support:in_parallel",
        "//tests/support:stored_tables",
        "@env//:zeromq",
    ],
)

unit_test(
    name = "back_pressure_test",
    deps = [
        "//communicator/client:servers",
        "//tests/support:fake_cluster",
        "//tests/support:in_parallel",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "drain_test",
    deps = [
        ":server_process",
        "//communicator/transport:host",
        "//communicator/transport:metrics_endpoint",
        "//server",
        "//tests/support:fakes",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "all_or_nothing_test",
    deps = [
        "//communicator/client:pass_client",
        "//tests/support:fake_cluster",
        "//tests/support:in_parallel",
        "//tests/support:stored_tables",
    ],
)

unit_test(
    name = "large_counts_test",
    deps = [
        "//tests/support:fake_cluster",
        "//tests/support:stored_tables",
    ],
)
