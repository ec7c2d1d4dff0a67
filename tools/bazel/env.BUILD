# The environment's libraries. The toolchain puts its headers on the include path.

load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

exports_files(["flatc"])

cc_library(
    name = "abseil",
    linkopts = ["-labsl_" + library for library in [
        "city",
        "cord",
        "crc32c",
        "hash",
        "hashtablez_sampler",
        "int128",
        "log_internal_check_op",
        "log_internal_message",
        "log_internal_nullguard",
        "raw_hash_set",
        "raw_logging_internal",
        "status",
        "statusor",
        "str_format_internal",
        "strings",
        "strings_internal",
        "throw_delegate",
        "time",
        "time_zone",
    ]],
)

cc_library(
    name = "aws_s3",
    linkopts = [
        "-laws-cpp-sdk-s3",
        "-laws-cpp-sdk-core",
        "-laws-crt-cpp",
    ],
)

cc_library(name = "cli11")

cc_library(name = "fast_float")

cc_library(name = "flatbuffers")

cc_library(
    name = "gtest",
    testonly = True,
    linkopts = [
        "-lgmock",
        "-lgtest",
    ],
)

cc_library(
    name = "gtest_main",
    testonly = True,
    linkopts = ["-lgmock_main"],
    deps = [":gtest"],
)

cc_library(
    name = "highway",
    linkopts = ["-lhwy"],
)

# Its classes' layout depends on these macros, so all its users must have the same ones.
cc_library(
    name = "httplib",
    defines = [
        "CPPHTTPLIB_OPENSSL_SUPPORT",
        # A client sends a body at once, with no round trip for "100 Continue".
        "CPPHTTPLIB_EXPECT_100_THRESHOLD=0",
        # With the default of 5, a burst of new connections would wait for TCP to try again.
        "CPPHTTPLIB_LISTEN_BACKLOG=1024",
    ],
    linkopts = [
        "-lssl",
        "-lcrypto",
    ],
)

cc_library(
    name = "iconv",
    linkopts = ["-liconv"],
)

cc_library(name = "json")

cc_library(
    name = "onednn",
    linkopts = [
        "-ldnnl",
        "-lgomp",
    ],
)

cc_library(
    name = "prometheus",
    linkopts = ["-lprometheus-cpp-core"],
)

cc_library(
    name = "rocksdb",
    linkopts = ["-lrocksdb"],
)

cc_library(
    name = "simdjson",
    linkopts = ["-lsimdjson"],
)

cc_library(
    name = "sodium",
    linkopts = ["-lsodium"],
)

cc_library(name = "toml")

cc_library(
    name = "xxhash",
    linkopts = ["-lxxhash"],
)

cc_library(
    name = "zeromq",
    linkopts = ["-lzmq"],
)

cc_library(
    name = "zlib",
    linkopts = ["-lz"],
)

cc_library(
    name = "zstd",
    linkopts = ["-lzstd"],
)
