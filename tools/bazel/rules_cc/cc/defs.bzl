"""Stands in for rules_cc by forwarding to Bazel's native rules."""

def cc_binary(name, **kwargs):
    native.cc_binary(name = name, **kwargs)  # buildifier: disable=native-cc-binary

def cc_library(name, **kwargs):
    native.cc_library(name = name, **kwargs)  # buildifier: disable=native-cc-library

def cc_test(name, **kwargs):
    native.cc_test(name = name, **kwargs)  # buildifier: disable=native-cc-test

def cc_toolchain(name, **kwargs):
    native.cc_toolchain(name = name, **kwargs)  # buildifier: disable=native-cc-toolchain
