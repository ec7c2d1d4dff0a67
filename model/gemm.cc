#include "model/gemm.h"

#include "absl/log/absl_check.h"
#include "oneapi/dnnl/dnnl.h"

// From omp.h, which each compiler ships in a form of its own.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace parashard {

void Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
              float* product) {
  // The model shares out the work itself. The setting is this thread's own, and is put back.
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', rows, columns, depth, 1,
                 a.data, a.stride, b.data, b.stride, 0, product, columns);
  omp_set_num_threads(threads);
  ABSL_CHECK_EQ(status, dnnl_success);
}

}  // namespace parashard
