#pragma once

// Marks a function that GPU kernels call too. Its header may include none of the libraries.
#ifdef __CUDACC__
#define PS_HOST_DEVICE __host__ __device__
#else
#define PS_HOST_DEVICE
#endif
