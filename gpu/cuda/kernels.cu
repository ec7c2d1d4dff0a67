#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "gpu/cuda/kernels.h"
#include "gpu/kernels/all.h"

namespace parashard::cuda {
namespace {

constexpr uint32_t kThreadsPerBlock = 256;

// A block's x is the lane and its y the item, so no thread divides. Warps run through x and then y,
// so they are full, and neighbours read neighbouring columns.
template <typename Body>
__global__ void __launch_bounds__(kThreadsPerBlock)
    Run(const __grid_constant__ Body body, const Grid grid) {
  const uint64_t item = uint64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (item >= grid.items) return;
  for (uint32_t lane = threadIdx.x; lane < grid.lanes; lane += blockDim.x) {
    body(static_cast<uint32_t>(item), lane);
  }
}

}  // namespace

cudaError_t FindCode() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, Run<kernels::CountUp>);
}

cudaError_t LaunchKernel(size_t kernel, const void* body, Grid grid, cudaStream_t stream) {
  const uint32_t lanes = std::min(grid.lanes, kThreadsPerBlock);
  const dim3 block(lanes, kThreadsPerBlock / lanes);
  const uint32_t blocks = (grid.items - 1) / block.y + 1;
  Kernels::Visit(kernel, body,
                 [&](const auto& typed) { Run<<<blocks, block, 0, stream>>>(typed, grid); });
  return cudaGetLastError();
}

cudaError_t RadixSort(void* scratch, size_t& bytes, const uint32_t* keys, const uint32_t* values,
                      uint32_t count, int bits, uint32_t* sorted_keys, uint32_t* sorted_values,
                      cudaStream_t stream) {
  return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, sorted_keys, values, sorted_values,
                                         count, 0, bits, stream);
}

cudaError_t Scan(void* scratch, size_t& bytes, const uint32_t* values, uint32_t count,
                 uint32_t* sums, cudaStream_t stream) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, values, sums, count, stream);
}

}  // namespace parashard::cuda
