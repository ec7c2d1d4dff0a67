load("@rules_cc//cc:defs.bzl", "cc_library")
load(":abi.bzl", "ABI_DEFINES")

# It comes as source. Python's own symbols are found when the module is loaded.
cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob([
        "nanobind/ext/**/*.h",
        "nanobind/include/**/*.h",
        "python/**/*.h",
    ]),
    copts = [
        "-fno-strict-aliasing",
        "-w",
    ],
    # Modules of one domain share types and exceptions, but the wheel has its own C++ runtime.
    defines = ["NB_DOMAIN=parashard"] + ABI_DEFINES,
    features = ["no_precompiled_header"],
    includes = [
        "nanobind/ext/robin_map/include",
        "nanobind/include",
        "python",
    ],
    textual_hdrs = glob(["nanobind/src/*"]),
    visibility = ["//visibility:public"],
)
