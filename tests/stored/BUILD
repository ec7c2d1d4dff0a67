package(default_visibility = ["//visibility:public"])

filegroup(
    name = "checkpoint_and_server",
    srcs = glob([
        "format-1/checkpoint/**",
        "format-1/server/**",
    ]),
)

filegroup(
    name = "model",
    srcs = glob(["format-1/job/model/**"]),
)
