workspace(name = "parashard")

load("//tools/bazel:cuda_toolkit.bzl", "conda_cuda_toolkit", "local_cuda_toolkit")
load("//tools/bazel:environment.bzl", "conda_environment", "python_headers")

conda_environment(name = "env")

local_cuda_toolkit(name = "cuda")

conda_cuda_toolkit(
    name = "cuda12",
    variable = "PARASHARD_CUDA12_ENV",
)

python_headers(
    name = "python_stable",
    defines = ["Py_LIMITED_API=0x030C0000"],
    variable = "PARASHARD_ENV",
    version = "3.12",
)

python_headers(
    name = "python310",
    variable = "PARASHARD_PYTHON310_ENV",
    version = "3.10",
)

python_headers(
    name = "python311",
    variable = "PARASHARD_PYTHON311_ENV",
    version = "3.11",
)

register_toolchains("//tools/bazel:optimized")

# Bazel would otherwise download this for its own use.
local_repository(
    name = "rules_cc",
    path = "tools/bazel/rules_cc",
)
