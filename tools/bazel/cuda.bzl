"""Builds a shared library with code for GPUs, if there is a CUDA toolkit."""

load("@cuda//:toolkit.bzl", "HAS_CUDA", "NVCC", "NVCC_VERSION")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load(":flags.bzl", "TOOL_PREFIX")

_NVCC_FLAGS = [
    "-std=c++20",
    "-O2",
    "-DNDEBUG",
    "--expt-relaxed-constexpr",
    "--Werror=all-warnings",
    "--compiler-options=-fPIC",
    # Newer cards compile the PTX when they load it.
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    # As on the processor, so that a rule gives the same bits.
    "--ftz=true",
    "--fmad=false",
]

def _cuda_object_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")

    # buildifier: disable=native-cc-info
    headers = [dep[CcInfo].compilation_context.headers for dep in ctx.attr.deps]
    ctx.actions.run(
        inputs = depset([ctx.file.src] + ctx.files.hdrs, transitive = headers),
        outputs = [output],
        executable = NVCC,
        arguments = _NVCC_FLAGS + ["-ccbin", TOOL_PREFIX + "g++", "-I.", "-c", ctx.file.src.path, "-o", output.path],
        # Bazel does not track the toolkit's files, so the version stands for them.
        env = {"NVCC_VERSION": NVCC_VERSION, "PATH": "/usr/bin:/bin"},
        mnemonic = "Nvcc",
        progress_message = "Compiling %s for GPUs" % ctx.file.src.short_path,
    )
    return [DefaultInfo(files = depset([output]))]

_cuda_object = rule(
    implementation = _cuda_object_impl,
    attrs = {
        "deps": attr.label_list(),
        "hdrs": attr.label_list(allow_files = True),
        "src": attr.label(allow_single_file = [".cu"]),
    },
)

def cuda_library(name, kernels, srcs, exports, deps, **kwargs):
    """A shared library that needs only glibc. Without a toolkit, there is no such target.

    Args:
      name: its file's name.
      kernels: the source that nvcc compiles.
      srcs: the headers, and the sources for the usual compiler.
      exports: its linker version script.
      deps: libraries of which it uses only the headers.
      **kwargs: for cc_binary.
    """
    if not HAS_CUDA:
        return
    _cuda_object(
        name = "kernels",
        src = kernels,
        hdrs = [file for file in srcs if file.endswith(".h")],
        deps = deps,
    )
    cc_binary(
        name = name,
        srcs = srcs + [":kernels"],
        linkopts = [
            "-Wl,--version-script=$(location %s)" % exports,
            "-Wl,--no-undefined,--gc-sections,--strip-all",
            "-l:libstdc++.a",
            "-static-libgcc",
        ],
        linkshared = True,
        deps = deps + [exports, "@cuda//:runtime"],
        **kwargs
    )
