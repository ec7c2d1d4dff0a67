#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "communicator/rpc/rpc_worker.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/handles.h"

namespace parashard::python {
namespace {

// The one function that a Python worker registers. Its arguments say which to call.
constexpr char kFunction[] = "python";

using Worker = Hosted<RpcWorker, &RpcWorker::Abandon>;
using Reply = ForkGuarded<Future<RpcWorker::Result>>;

// `handler` must live as long as the interpreter.
void StartWorker(Worker* self, const std::string& name, std::optional<uint32_t> rank,
                 std::optional<uint32_t> size, const std::optional<std::string>& master,
                 nb::handle handler) {
  PeerSettings given{.rank = rank, .size = size};
  if (master) given.master = Unwrap(At("master_endpoint", Endpoint::Parse(*master)));
  const PeerSettings settings = Unwrap(PeerSettings::ForRpc(given));
  const auto call = [handler](RpcWorker&, Frames frames) {
    return CallHandler(handler, {}, std::move(frames), Handling::kConcurrent);
  };
  new (self) Worker([&](const Runtime& runtime, const Interrupt& interrupt) {
    return RpcWorker::Start(runtime, name, settings, {{kFunction, call}}, interrupt);
  });
}

nb::list CallWorker(const Worker& self, const std::string& to, const nb::list& objects,
                    double timeout) {
  Frames frames = ToFrames(objects, /*may_change=*/false);
  return ToList(self.Use([&](RpcWorker& worker, const Interrupt& interrupt) {
    return worker.Call(to, kFunction, std::move(frames), {TimeLimit(timeout), interrupt});
  }));
}

Reply CallAsync(const Worker& self, const std::string& to, const nb::list& objects,
                double timeout) {
  Frames frames = ToFrames(objects, /*may_change=*/true);
  return Reply(std::make_shared<Future<RpcWorker::Result>>(
      self.Use([&](RpcWorker& worker, const Interrupt& interrupt) {
        return worker.CallAsync(to, kFunction, std::move(frames), {TimeLimit(timeout), interrupt});
      })));
}

nb::tuple DescribePeer(const Peer& peer) {
  return nb::make_tuple(peer.name, peer.rank, peer.endpoint.host, peer.endpoint.port);
}

}  // namespace

void DefineRpc(nb::module_& module) {
  nb::class_<Reply>(module, "Reply").def("wait", [](const Reply& self) {
    const auto future = self.Get();
    return ToList(Blocking([&](const Interrupt& interrupt) { return future->Wait(interrupt); }));
  });

  nb::class_<Worker>(module, "Worker")
      .def("__init__", StartWorker, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg())
      .def("call", CallWorker)
      .def("call_async", CallAsync)
      .def("own", [](const Worker& self) { return DescribePeer(self.object().self()); })
      .def("find",
           [](const Worker& self, const std::string& name) {
             return DescribePeer(Unwrap(self.object().Find(name)));
           })
      .def("all",
           [](const Worker& self) {
             nb::list all;
             for (const Peer& peer : self.object().workers()) all.append(DescribePeer(peer));
             return all;
           })
      .def("shutdown",
           [](const Worker& self) {
             self.Use([](RpcWorker& worker, const Interrupt& interrupt) {
               return worker.Shutdown(interrupt);
             });
           })
      .def("close", &Worker::Close);
}

}  // namespace parashard::python
