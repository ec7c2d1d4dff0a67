// The precompiled header of the tests.

#include "gmock/gmock.h"
#include "tools/bazel/precompiled/product.h"
