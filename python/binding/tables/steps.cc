// The parameters of a training loop in Python. Its calls come one at a time.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

#include "communicator/communicator.h"
#include "communicator/geo_communicator.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"
#include "python/binding/tables/key_plan.h"
#include "table/gradient_pieces.h"
#include "table/values.h"

namespace parashard::python {
namespace {

// A table's index, and the keys of one call of a layer.
using Feature = std::pair<size_t, KeyPlan>;

struct Lookup {
  uint64_t id;
  std::vector<Feature> features;
  std::shared_ptr<const BatchKeys> keys;  // For each table, those of its features in a row.
};

// An update that has been checked. Until it is made, the calls' gradients stay as they are.
struct PreparedUpdate {
  BatchUpdate update;
  // The tables whose gradients are just one call's sums, which the update will take with no copy.
  std::vector<std::pair<size_t, GradientSums>> borrowed;
  float scale;
};

struct StepState {
  std::shared_ptr<Connection> connection;
  std::vector<TableSpec> tables;
  std::unique_ptr<Parameters> parameters;
  uint64_t steps = 0;
  std::deque<Lookup> requested;  // But not taken.
  std::shared_ptr<const BatchKeys> taken_keys;
  std::optional<PreparedUpdate> prepared;
};

using Steps = Closable<StepState>;

// One call's share of an update.
struct CallGradient {
  size_t table;
  GradientSums sums;
  Buffer ids;
  Buffer counts;  // For each id, or empty for one show each.
  std::optional<Key> padding;
};

Steps StartCommunicator(const Tables& tables, const std::vector<TableSpec>& specs,
                        const CommunicatorOptions& options) {
  auto state = std::make_shared<StepState>(tables.Share(), specs);
  tables.UseDetached([state, options](Connection& connection) -> absl::Status {
    PS_ASSIGN_OR_RETURN(state->parameters,
                        Communicator::Start(connection.tables, state->tables, options));
    return absl::OkStatus();
  });
  return Steps(std::move(state));
}

void Request(const Steps& self, uint64_t request_id, std::vector<Feature> features) {
  self.Use([&](StepState& state, const Interrupt&) -> absl::Status {
    auto keys = std::make_shared<BatchKeys>(state.tables.size());
    KeyPlans plans(state.tables.size());
    for (const auto& [table, plan] : features) {
      const std::span<const Key> own = plan.keys().As<Key>();
      std::vector<Key>& all = keys->at(table);
      // The keys of a table with several features get a plan when they are sent.
      plans[table] = all.empty() ? plan.order() : nullptr;
      all.insert(all.end(), own.begin(), own.end());
    }
    PS_RETURN_IF_ERROR(state.parameters->RequestPlanned(keys, plans, state.steps));
    state.requested.push_back({request_id, std::move(features), std::move(keys)});
    return absl::OkStatus();
  });
}

// Returns each feature's rows, one for each id. Returns None unless `request_id` is the oldest:
// Ctrl-C may have come between a call and Python's record of it.
nb::object Take(const Steps& self, uint64_t request_id) {
  if (const auto& requested = self.Get()->requested;
      requested.empty() || requested.front().id != request_id) {
    return nb::none();
  }
  return ToList(
      self.Use([](StepState& state, const Interrupt& interrupt) -> absl::StatusOr<Frames> {
        PS_ASSIGN_OR_RETURN(const BatchRows rows, state.parameters->Take(interrupt));
        const Lookup lookup = std::move(state.requested.front());
        state.requested.pop_front();
        state.taken_keys = lookup.keys;
        std::vector<std::span<const float>> rest(rows.begin(), rows.end());
        Frames frames;
        for (const auto& [table, plan] : lookup.features) {
          const size_t dim = state.tables[table].dim;
          frames.push_back(plan.SpreadRows(rest[table], dim));
          rest[table] = rest[table].subspan(plan.size() * dim);
        }
        return frames;
      }));
}

absl::StatusOr<PreparedUpdate> Combine(const StepState& state, std::span<const CallGradient> calls,
                                       float scale) {
  std::vector<size_t> calls_on(state.tables.size());
  for (const CallGradient& call : calls) ++calls_on.at(call.table);
  std::vector<std::vector<Counts>> counts(calls.size());
  std::vector<GradientPiece> to_merge;
  std::vector<size_t> whole;
  for (size_t i = 0; i < calls.size(); ++i) {
    const auto& [table, sums, ids, counts_by_id, padding] = calls[i];
    const TableSpec& spec = state.tables[table];
    PS_RETURN_IF_ERROR(CheckCounts(spec, ids.As<Key>(), counts_by_id.As<Counts>()));
    counts[i] = sums.plan().SumCounts(counts_by_id.As<Counts>());
    const std::span<const Key> keys = sums.plan().keys().As<Key>();
    if (calls_on[table] > 1 || (padding && std::ranges::find(keys, *padding) != keys.end())) {
      to_merge.push_back({table, keys, sums.rows(), counts[i], padding});
    } else {
      PS_RETURN_IF_ERROR(CheckValues(spec, ValueKind::kGradients, keys, sums.rows()));
      whole.push_back(i);
    }
  }
  PreparedUpdate prepared{.scale = scale};
  PS_ASSIGN_OR_RETURN(prepared.update, MergePieces(state.tables, to_merge, scale));
  BatchKeys keys = *prepared.update.keys;
  for (const size_t i : whole) {
    const CallGradient& call = calls[i];
    const std::span<const Key> own = call.sums.plan().keys().As<Key>();
    keys[call.table].assign(own.begin(), own.end());
    prepared.update.counts[call.table] = std::move(counts[i]);
    prepared.borrowed.emplace_back(call.table, call.sums);
  }
  // With the very keys of the last pull, the push is routed as that was.
  if (state.taken_keys != nullptr && *state.taken_keys == keys) {
    prepared.update.keys = state.taken_keys;
  } else {
    prepared.update.keys = std::make_shared<const BatchKeys>(std::move(keys));
  }
  return prepared;
}

// Checks the next update, and sends nothing. Each of `given` has the members of a CallGradient.
void PrepareUpdate(
    const Steps& self,
    const std::vector<std::tuple<size_t, GradientSums, nb::handle, nb::handle, std::optional<Key>>>&
        given,
    float scale) {
  std::vector<CallGradient> calls;
  calls.reserve(given.size());
  for (const auto& [table, sums, ids, counts, padding] : given)
    calls.push_back({table, sums, Borrow(ids), Borrow(counts), padding});
  self.Use([&](StepState& state, const Interrupt&) -> absl::Status {
    state.prepared.reset();
    PS_ASSIGN_OR_RETURN(state.prepared, Combine(state, calls, scale));
    return absl::OkStatus();
  });
}

// Makes the prepared update, which may leave the calls' sums empty.
void Update(const Steps& self) {
  self.Use([](StepState& state, const Interrupt& interrupt) -> absl::Status {
    if (!state.prepared) return Refused("no update has been prepared");
    auto [update, borrowed, scale] = *std::exchange(state.prepared, std::nullopt);
    for (const auto& [table, sums] : borrowed) {
      update.gradients[table] = std::exchange(sums.rows(), {});
      if (scale == 1) continue;
      for (float& value : update.gradients[table]) value *= scale;
    }
    PS_RETURN_IF_ERROR(state.parameters->Update(std::move(update), interrupt));
    ++state.steps;
    return absl::OkStatus();
  });
}

}  // namespace

void DefineSteps(nb::module_& module) {
  DefineKeyPlans(module);
  nb::class_<Steps>(module, "Steps")
      .def("request", Request)
      .def("take", Take)
      .def("prepare", PrepareUpdate)
      .def("update", Update)
      .def("set_rate",
           [](const Steps& self, size_t table, double rate) {
             // The other modes' steps are taken by the servers, at their rates.
             if (auto* copy = dynamic_cast<GeoCommunicator*>(self.Get()->parameters.get()))
               copy->SetRate(table, rate);
           })
      .def("flush",
           [](const Steps& self) {
             self.Use([](StepState& state, const Interrupt& interrupt) {
               return state.parameters->Flush(interrupt);
             });
           })
      .def(
          "finish",
          [](const Steps& self) {
            self.Use([](StepState& state, const Interrupt&) { return state.parameters->Finish(); });
          })
      .def("close", &Steps::Close);

  module.def("sync_steps", [](const Tables& tables, const std::vector<TableSpec>& specs,
                              uint64_t group, uint32_t rank, uint32_t trainer_count) {
    return StartCommunicator(tables, specs,
                             {.group = StepGroup{group, rank, trainer_count, /*sync=*/true}});
  });
  module.def("async_steps", [](const Tables& tables, const std::vector<TableSpec>& specs,
                               size_t queue_steps, size_t most_merged) {
    return StartCommunicator(tables, specs,
                             {.queue_steps = queue_steps, .most_merged = most_merged});
  });
  module.def("geo_steps", [](const Tables& tables, const std::vector<TableSpec>& specs,
                             uint32_t trainer_count, uint64_t k_steps) {
    auto copy = std::make_unique<GeoCommunicator>(tables.object().tables, specs,
                                                  GeoOptions{trainer_count, k_steps});
    return Steps(std::make_shared<StepState>(tables.Share(), specs, std::move(copy)));
  });
}

}  // namespace parashard::python
