#include <algorithm>
#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "gpu/cuda/kernels.h"
#include "gpu/kernels/all.h"

namespace parashard::cuda {
namespace {

constexpr uint32_t kBlockBits = 8;
constexpr uint32_t kThreadsPerBlock = 1U << kBlockBits;

// The parameters of one launch. Each body has a range of the blocks.
template <typename Body, size_t kCapacity>
struct Parameters {
  struct Part {
    Grid grid;
    uint32_t lane_bits;  // An item has two to this power of a block's threads.
    Body body;
  };

  uint32_t count;
  uint32_t first_blocks[kCapacity];
  Part parts[kCapacity];
};

// With its own plus, CUB takes a tuning for sm_90 that spills registers.
struct Plus {
  __device__ uint32_t operator()(uint32_t a, uint32_t b) const { return a + b; }
};

template <typename Body>
__device__ void Cooperate(const Body& body, uint32_t item, uint32_t lane, uint32_t lanes) {
  if (!body.HasWork(item)) return;
  typename Body::Lane held = body.Begin(item, lane);
  const uint32_t mask = UINT32_MAX >> (32 - lanes) << (threadIdx.x % 32 - lane);
  __syncwarp(mask);
  for (int total = 0; total < Body::kTotals; ++total) {
    for (uint32_t half = lanes / 2; half > 0; half /= 2) {
      held.totals[total] += __shfl_xor_sync(mask, held.totals[total], half);
    }
  }
  body.Finish(item, lane, held);
}

// Neighbouring threads are an item's neighbouring lanes, so they read neighbouring columns.
template <typename Body, size_t kCapacity>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    Run(const __grid_constant__ Parameters<Body, kCapacity> all) {
  const auto has_begun = [&](uint32_t i) { return all.first_blocks[i] <= blockIdx.x; };
  const uint32_t own = kCapacity == 1 ? 0 : kernels::PartitionPoint(1, all.count, has_begun) - 1;
  const auto& [grid, lane_bits, body] = all.parts[own];
  const uint32_t block = blockIdx.x - all.first_blocks[own];
  const uint32_t item = (block << (kBlockBits - lane_bits)) + (threadIdx.x >> lane_bits);
  const uint32_t first_lane = threadIdx.x & ((1U << lane_bits) - 1);
  if (item >= grid.items) return;
  if constexpr (kernels::Cooperative<Body>) {
    Cooperate(body, item, first_lane, grid.lanes);
  } else {
#pragma unroll 1
    for (uint32_t lane = first_lane; lane < grid.lanes; lane += kThreadsPerBlock) body(item, lane);
  }
}

template <size_t kCapacity, typename Body>
cudaError_t Launch(const Body* bodies, const Grid* grids, size_t count, cudaStream_t stream) {
  Parameters<Body, kCapacity> all{static_cast<uint32_t>(count)};
  uint64_t blocks = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t lane_bits = std::min<uint32_t>(std::bit_width(grids[i].lanes - 1), kBlockBits);
    all.first_blocks[i] = blocks;
    all.parts[i] = {grids[i], lane_bits, bodies[i]};
    blocks += ((grids[i].items - 1) >> (kBlockBits - lane_bits)) + 1;
  }
  if (blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  Run<<<blocks, kThreadsPerBlock, 0, stream>>>(all);
  return cudaGetLastError();
}

template <typename Body>
cudaError_t Load(const Body*) {
  cudaFuncAttributes attributes;
  const cudaError_t result = cudaFuncGetAttributes(&attributes, Run<Body, 1>);
  return result != cudaSuccess ? result : cudaFuncGetAttributes(&attributes, Run<Body, kMaxBodies>);
}

}  // namespace

cudaError_t LoadKernels() {
  cudaError_t result = cudaSuccess;
  for (size_t kernel = 0; kernel < Kernels::kCount && result == cudaSuccess; ++kernel) {
    Kernels::Visit(kernel, nullptr, [&](const auto* typed) { result = Load(typed); });
  }
  return result;
}

// One body has a form of its own, whose parameters are small and at known places.
cudaError_t LaunchKernel(size_t kernel, const void* bodies, const Grid* grids, size_t count,
                         cudaStream_t stream) {
  cudaError_t result = cudaSuccess;
  Kernels::Visit(kernel, bodies, [&](const auto* typed) {
    result = count == 1 ? Launch<1>(typed, grids, count, stream)
                        : Launch<kMaxBodies>(typed, grids, count, stream);
  });
  return result;
}

cudaError_t RadixSort(void* scratch, size_t& bytes, const uint32_t* keys, const uint32_t* values,
                      uint32_t count, int bits, uint32_t* sorted_keys, uint32_t* sorted_values,
                      cudaStream_t stream) {
  return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, sorted_keys, values, sorted_values,
                                         count, 0, bits, stream);
}

cudaError_t Scan(void* scratch, size_t& bytes, const uint32_t* values, uint32_t count,
                 uint32_t* sums, cudaStream_t stream) {
  return cub::DeviceScan::InclusiveScan(scratch, bytes, values, sums, Plus(), count, stream);
}

}  // namespace parashard::cuda
