#include "table/spec_codec.h"

namespace parashard {

std::unique_ptr<proto::TableSpecT> EncodeSpec(const TableSpec& spec) {
  const Optimizer& o = spec.optimizer;
  return std::make_unique<proto::TableSpecT>(
      proto::TableSpecT{.name = spec.name,
                        .dim = spec.dim,
                        .dense_size = spec.dense_size,
                        .optimizer = static_cast<uint8_t>(o.kind),
                        .lr = o.lr,
                        .weight_decay = o.weight_decay,
                        .eps = o.eps,
                        .initial_accumulator_value = o.initial_accumulator_value,
                        .beta1 = o.beta1,
                        .beta2 = o.beta2,
                        .beta = o.beta,
                        .l1 = o.l1,
                        .l2 = o.l2,
                        .initializer = static_cast<uint8_t>(spec.initializer.kind),
                        .initializer_a = spec.initializer.a,
                        .initializer_b = spec.initializer.b,
                        .initializer_seed = spec.initializer.seed,
                        .admission_count = spec.admission.count,
                        .admission_probability = spec.admission.probability,
                        .decouples_decay = o.decouples_decay});
}

absl::StatusOr<TableSpec> DecodeSpec(const proto::TableSpecT* encoded) {
  if (encoded == nullptr) return Invalid("a table's specification is missing");
  const proto::TableSpecT& e = *encoded;
  TableSpec spec{.name = e.name,
                 .dim = e.dim,
                 .optimizer = {static_cast<OptimizerKind>(e.optimizer), e.lr, e.weight_decay, e.eps,
                               e.initial_accumulator_value, e.beta1, e.beta2, e.beta, e.l1, e.l2,
                               e.decouples_decay},
                 .initializer = {static_cast<InitializerKind>(e.initializer), e.initializer_a,
                                 e.initializer_b, e.initializer_seed},
                 .dense_size = e.dense_size,
                 .admission = {e.admission_count, e.admission_probability}};
  PS_RETURN_IF_ERROR(spec.Validate());
  return spec;
}

}  // namespace parashard
