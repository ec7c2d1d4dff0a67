exports_files([".clang-tidy"])

# The layers. A package is visible to its own layer's group, which holds the
# package itself and everything above it, so dependencies point one way.

package_group(
    name = "from_serving",
    packages = [
        "//python/...",
        "//serving/...",
        "//tests/...",
        "//tools/...",
    ],
)

package_group(
    name = "from_server",
    includes = [":from_serving"],
    packages = ["//server/..."],
)

package_group(
    name = "from_worker",
    includes = [":from_serving"],
    packages = ["//worker/..."],
)

package_group(
    name = "from_gpu",
    includes = [":from_worker"],
    packages = ["//gpu/..."],
)

package_group(
    name = "from_model",
    includes = [":from_gpu"],
    packages = ["//model/..."],
)

package_group(
    name = "from_dataset",
    includes = [":from_model"],
    packages = ["//dataset/..."],
)

package_group(
    name = "above_checkpoint_and_communicator",
    includes = [
        ":from_dataset",
        ":from_server",
    ],
)

package_group(
    name = "from_checkpoint",
    includes = [":above_checkpoint_and_communicator"],
    packages = ["//checkpoint/..."],
)

package_group(
    name = "from_communicator",
    includes = [":above_checkpoint_and_communicator"],
    packages = [
        "//communicator/...",
        "//coordinator/...",
    ],
)

package_group(
    name = "from_table",
    includes = [
        ":from_checkpoint",
        ":from_communicator",
    ],
    packages = ["//table/..."],
)

package_group(
    name = "from_common",
    includes = [":from_table"],
    packages = [
        "//common/...",
        "//proto/...",
    ],
)
