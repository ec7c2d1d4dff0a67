"""Clang toolchains with precompiled headers. `.bazelrc` chooses among them.

A source gets precompiled/product.h. With the feature `test_code` it gets precompiled/test.h and is
not optimized, and with `no_precompiled_header` it gets neither.
"""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path", "with_feature_set")
load("@env//:prefix.bzl", "PREFIX")
load("@rules_cc//cc:defs.bzl", "cc_toolchain")
load(":flags.bzl", "COMPILE_FLAGS", "LINK_FLAGS", "include_precompiled")

_CLANG = PREFIX + "/bin/clang"

# A precompiled header names its sources by their full paths. This one holds in every sandbox.
_WORKING_FOLDER = "/proc/self/cwd"

# Test bodies compile several times as fast this way. The code under test stays optimized.
_TEST_FLAGS = ["-O0"]

def _precompiled_header_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    args = ctx.actions.args()
    args.add_all(ctx.attr.flags)
    args.add_all(["-iquote", ".", "-iquote", ctx.bin_dir.path])
    args.add_all(["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"])
    args.add_all(["-xc++-header", "tools/bazel/precompiled/" + ctx.attr.header, "-o", output])
    ctx.actions.run(
        inputs = ctx.files._headers,
        outputs = [output],
        executable = _CLANG,
        arguments = [args],
        env = {"PWD": _WORKING_FOLDER},
        mnemonic = "Precompile",
    )
    return [DefaultInfo(files = depset([output]))]

_precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "flags": attr.string_list(),
        "header": attr.string(),
        "_headers": attr.label(default = "//tools/bazel/precompiled"),
    },
)

def _compile_with(flags, features = [], not_features = []):
    return flag_set(
        actions = [ACTION_NAMES.cpp_compile],
        flag_groups = [flag_group(flags = flags)],
        with_features = [with_feature_set(features = features, not_features = not_features)],
    )

def _config_impl(ctx):
    link = flag_set(
        actions = [ACTION_NAMES.cpp_link_executable, ACTION_NAMES.cpp_link_dynamic_library],
        flag_groups = [
            flag_group(flags = ctx.attr.link_flags),
            flag_group(flags = ["%{user_link_flags}"], iterate_over = "user_link_flags"),
        ],
    )

    # buildifier: disable=native-cc-common
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.label.name,
        compiler = "clang",
        target_cpu = "k8",
        target_libc = "glibc",
        target_system_name = "local",
        # Not all of PREFIX: Bazel builds inside it, and does not track headers under these folders.
        # Only the precompiled headers' sources are found under _WORKING_FOLDER.
        cxx_builtin_include_directories = [_WORKING_FOLDER] + [
            PREFIX + folder
            for folder in ["/include", "/lib/clang", "/lib/gcc", "/x86_64-conda-linux-gnu"]
        ],
        tool_paths = [tool_path(name = "gcc", path = _CLANG + "++")] + [
            tool_path(name = tool, path = PREFIX + "/bin/x86_64-conda-linux-gnu-" + tool)
            for tool in ["ar", "cpp", "ld", "nm", "objdump", "strip"]
        ],
        features = [
            feature(name = "supports_pic", enabled = True),
            feature(name = "test_code"),
            feature(name = "no_precompiled_header"),
            # Bazel puts the feature of this name before a target's own flags.
            feature(
                name = "default_compile_flags",
                enabled = True,
                flag_sets = [
                    _compile_with(ctx.attr.compile_flags),
                    _compile_with(
                        include_precompiled(ctx.file.product_header),
                        not_features = ["test_code", "no_precompiled_header"],
                    ),
                    _compile_with(_TEST_FLAGS + include_precompiled(ctx.file.test_header), features = ["test_code"]),
                ],
            ),
            # This replaces Bazel's feature, so that --as-needed comes before a target's libraries.
            feature(name = "user_link_flags", enabled = True, flag_sets = [link]),
        ],
    )

_config = rule(
    implementation = _config_impl,
    attrs = {
        "compile_flags": attr.string_list(),
        "link_flags": attr.string_list(),
        # cc_toolchain takes its files in this configuration, and both must mean the same ones.
        "product_header": attr.label(allow_single_file = True, cfg = "exec"),
        "test_header": attr.label(allow_single_file = True, cfg = "exec"),
    },
)

def clang_toolchain(name, compile_flags, sanitizer_flags = []):
    """A toolchain NAME, whose precompiled headers and their sources are NAME_files.

    Args:
      name: its name.
      compile_flags: the compiler's, beside those that all toolchains have.
      sanitizer_flags: those that turn a sanitizer on, for the compiler and the linker.
    """
    flags = COMPILE_FLAGS + compile_flags + sanitizer_flags
    manual = {"tags": ["manual"], "visibility": ["//visibility:public"]}
    _precompiled_header(name = name + "_product", header = "product.h", flags = flags, **manual)
    _precompiled_header(name = name + "_test", header = "test.h", flags = flags + _TEST_FLAGS, **manual)
    native.filegroup(
        name = name + "_files",
        srcs = [name + "_product", name + "_test", "//tools/bazel/precompiled"],
        **manual
    )
    _config(
        name = name + "_config",
        compile_flags = flags,
        link_flags = LINK_FLAGS + sanitizer_flags,
        product_header = name + "_product",
        test_header = name + "_test",
        **manual
    )
    cc_toolchain(
        name = name + "_clang",
        all_files = name + "_files",
        compiler_files = name + "_files",
        dwp_files = ":no_files",
        linker_files = ":no_files",
        objcopy_files = ":no_files",
        strip_files = ":no_files",
        toolchain_config = name + "_config",
        **manual
    )
    native.toolchain(
        name = name,
        toolchain = name + "_clang",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    )
