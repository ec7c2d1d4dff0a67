// The parameters of a training loop in Python. Its calls come one at a time.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "communicator/communicator.h"
#include "communicator/geo_communicator.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"
#include "table/gradient_pieces.h"

namespace parashard::python {
namespace {

struct StepState {
  std::shared_ptr<Connection> connection;
  std::vector<TableSpec> tables;
  std::unique_ptr<Parameters> parameters;
  uint64_t steps = 0;
  std::deque<uint64_t> request_ids;  // Of the batches that were requested but not taken.
  std::optional<BatchUpdate> prepared;
};

using Steps = Closable<StepState>;
// A table's index; the keys, the gradients and the counts; and the padding.
using Piece = std::tuple<size_t, nb::list, std::optional<Key>>;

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

// `arrays` has a list of arrays of keys for each table.
void Request(const Steps& self, uint64_t request_id, const std::vector<nb::list>& arrays) {
  std::vector<Frames> views;
  views.reserve(arrays.size());
  for (const nb::list& list : arrays) views.push_back(ToFrames(list, /*may_change=*/false));
  self.Use([&](StepState& state, const Interrupt&) -> absl::Status {
    auto keys = std::make_shared<BatchKeys>();
    for (const Frames& frames : views) {
      std::vector<Key>& all = keys->emplace_back();
      for (const Buffer& frame : frames)
        all.insert(all.end(), frame.As<Key>().begin(), frame.As<Key>().end());
    }
    PS_RETURN_IF_ERROR(state.parameters->Request(std::move(keys), state.steps));
    state.request_ids.push_back(request_id);
    return absl::OkStatus();
  });
}

// Returns None unless `request_id` is the oldest: Ctrl-C may have come between a call and Python's
// record of it.
nb::object Take(const Steps& self, uint64_t request_id) {
  if (const auto& request_ids = self.Get()->request_ids;
      request_ids.empty() || request_ids.front() != request_id) {
    return nb::none();
  }
  const auto rows =
      std::make_shared<BatchRows>(self.Use([](StepState& state, const Interrupt& interrupt) {
        absl::StatusOr<BatchRows> taken = state.parameters->Take(interrupt);
        if (taken.ok()) state.request_ids.pop_front();
        return taken;
      }));
  Frames frames;
  for (std::vector<float>& table : *rows)
    frames.emplace_back(rows, table.data(), table.size() * sizeof(float));
  return ToList(frames);
}

// Checks the next update, and sends nothing.
void Prepare(const Steps& self, const std::vector<Piece>& given, float scale) {
  std::vector<Frames> views;
  std::vector<GradientPiece> pieces;
  for (const auto& [table, arrays, padding] : given) {
    const Frames& frames = views.emplace_back(ToFrames(arrays, /*may_change=*/false));
    pieces.push_back({table, frames.at(0).As<Key>(), frames.at(1).As<float>(),
                      frames.at(2).As<Counts>(), padding});
  }
  self.Use([&](StepState& state, const Interrupt&) -> absl::Status {
    state.prepared.reset();
    PS_ASSIGN_OR_RETURN(state.prepared, MergePieces(state.tables, pieces, scale));
    return absl::OkStatus();
  });
}

void Update(const Steps& self) {
  self.Use([](StepState& state, const Interrupt& interrupt) -> absl::Status {
    if (!state.prepared) return Refused("no update has been prepared");
    PS_RETURN_IF_ERROR(
        state.parameters->Update(*std::exchange(state.prepared, std::nullopt), interrupt));
    ++state.steps;
    return absl::OkStatus();
  });
}

}  // namespace

void DefineSteps(nb::module_& module) {
  nb::class_<Steps>(module, "Steps")
      .def("request", Request)
      .def("take", Take)
      .def("prepare", Prepare)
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
