// Rows of floats, a vector at a time. This file has no include guard because each instruction set
// compiles it anew, in a namespace of its own.

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

template <typename V = Vector>
HWY_INLINE V Splat(float value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// One vector's worth of a row's columns. The last of a row may be partly filled.
template <bool is_full>
struct Columns {
  HWY_INLINE Vector Load(const float* row) const {
    return is_full ? hn::LoadU(Floats(), row + first) : hn::LoadN(Floats(), row + first, count);
  }
  HWY_INLINE void Store(Vector value, float* row) const {
    if (is_full) {
      hn::StoreU(value, Floats(), row + first);
      return;
    }
    // A masked store takes dozens of cycles on AMD's processors.
    HWY_ALIGN float lanes[hn::MaxLanes(Floats())];
    hn::Store(value, Floats(), lanes);
    for (size_t i = 0; i < count; ++i) {
      row[first + i] = lanes[i];
      asm("");  // Keeps the compiler from turning the loop into a call.
    }
  }

  size_t first;
  size_t count;
};

template <typename Body>
HWY_INLINE void ForEachColumns(size_t width, Body body) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = 0;
  for (; i + lanes <= width; i += lanes) body(Columns<true>{i, lanes});
  if (i < width) body(Columns<false>{i, width - i});
}
