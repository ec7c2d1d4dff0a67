#include "worker/config/optimizer_section.h"

#include <string>
#include <vector>

namespace parashard {
namespace {

using enum OptimizerKind;

Optimizer ReadSettings(Section& section, Optimizer optimizer) {
  const OptimizerKind kind = optimizer.kind;
  const std::string when = absl::StrCat("with ", kOptimizerNames[static_cast<size_t>(kind)]);
  const auto read = [&](const char* key, bool applies, double& setting) {
    if (!applies) return section.NoteIgnored(key, when);
    setting = section.Number(key).value_or(setting);
  };
  read("lr", true, optimizer.lr);
  read("weight_decay", kind != kFtrl, optimizer.weight_decay);
  read("eps", kind != kSgd && kind != kFtrl && !optimizer.is_paddles(), optimizer.eps);
  read("initial_accumulator_value", kind != kSgd && kind != kAdam,
       optimizer.initial_accumulator_value);
  read("beta", kind == kFtrl, optimizer.beta);
  read("l1", kind == kFtrl, optimizer.l1);
  read("l2", kind == kFtrl, optimizer.l2);
  if (kind != kAdam) {
    section.NoteIgnored("betas", when);
  } else if (const auto betas = section.Numbers("betas"); betas && betas->size() == 2) {
    optimizer.beta1 = (*betas)[0];
    optimizer.beta2 = (*betas)[1];
  } else if (betas) {
    section.Reject("betas", "must be two numbers");
  }
  if (const auto bad = optimizer.FindBadSetting()) section.Reject(bad->name, bad->problem);
  return optimizer;
}

}  // namespace

// These rates suit gradients that are summed over a batch of a few hundred samples.
Optimizer ReadSparseOptimizer(Section section) {
  Optimizer optimizer =
      Optimizer::Default(section.Choice<OptimizerKind>("type", kOptimizerNames).value_or(kAdagrad));
  if (optimizer.kind == kAdagrad || optimizer.kind == kRowwiseAdagrad) {
    optimizer.lr = 0.1;
    optimizer.initial_accumulator_value = 3;
  }
  if (optimizer.kind == kAdam) optimizer.lr = 0.003;
  return ReadSettings(section, optimizer);
}

Optimizer ReadDenseOptimizer(Section section) {
  Optimizer optimizer =
      Optimizer::Default(section.Choice<OptimizerKind>("type", kOptimizerNames).value_or(kAdam));
  if (optimizer.needs_rows()) {
    section.Reject("type",
                   absl::StrCat("cannot be ", kOptimizerNames[static_cast<size_t>(optimizer.kind)],
                                ", as dense parameters have no rows. Use adagrad"));
  }
  if (optimizer.kind == kAdam) optimizer.lr = 0.003;
  if (optimizer.kind == kSgd) optimizer.lr = 0.05;
  return ReadSettings(section, optimizer);
}

}  // namespace parashard
