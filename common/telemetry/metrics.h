#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "common/clock.h"

namespace prometheus {
class Counter;
class Gauge;
class Histogram;
class Registry;
}  // namespace prometheus

namespace parashard {

// A metric's name, less the "parashard_" that all begin with. That of a counter ends in "_total".
struct Metric {
  std::string_view name;
  std::string_view help;
};

using Labels = std::map<std::string, std::string>;

// The values of some metrics, as one component has collected them at one time.
struct CollectedMetrics {
  struct Sample {
    Metric metric;
    Labels labels;
    double value;
  };

  void Add(const Metric& metric, double value, Labels labels = {}) {
    values.push_back({metric, std::move(labels), value});
  }

  Seconds time{0};
  std::vector<Sample> values;
  std::vector<std::string> waits;  // Who waits for whom, in words.
};

enum class Health { kStarting, kReady, kDraining, kFailed };
inline constexpr std::string_view kHealthNames[] = {"starting", "ready", "draining", "failed"};

// Seconds since 1970, for metrics that tell when something last happened.
double UnixTime();

// A process's Prometheus metrics and its health. Reading them never waits for the work that they
// describe. Thread-safe.
//
// To add a metric, use one of two ways, and list it in docs/reference/metrics.md:
// - For something that happens, get a Counter, Gauge or DurationHistogram from `runtime.metrics`
//   and update it there, as communicator/step_meter.cc does.
// - For state that one thread owns, add a sample to the CollectedMetrics that it publishes. A
//   server's are in server/server_metrics.cc, and a follower's in server/follower/read_service.cc.
//   Only these reach `parashard status`, which tools/cli/commands/server_report.cc formats.
// A server replays its log when it recovers, so count nothing then, as StateMachine::CountTraffic
// shows.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // Each is made on first use, and lives as long as this does.
  prometheus::Counter& Counter(const Metric& metric, const Labels& labels = {});
  prometheus::Gauge& Gauge(const Metric& metric, const Labels& labels = {});
  prometheus::Histogram& DurationHistogram(const Metric& metric, const Labels& labels = {});

  // Replaces what `component` has published before.
  void Publish(const std::string& component, CollectedMetrics collected);
  // For a component that has no thread to spare for publishing: Published calls `collect`, which
  // must be quick, on the reader's thread. Null removes the collector, and waits until it is not
  // running.
  void SetCollector(const std::string& component, std::function<CollectedMetrics()> collect);
  std::vector<std::shared_ptr<const CollectedMetrics>> Published() const;

  // All metrics, in Prometheus's text format.
  std::string Text() const;

  // Health only moves on, in the order of its enumerators.
  void AdvanceHealth(Health health);
  Health health() const { return health_; }

 private:
  const std::unique_ptr<prometheus::Registry> registry_;
  std::atomic<Health> health_{Health::kStarting};
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const CollectedMetrics>> published_;
  std::map<std::string, std::function<CollectedMetrics()>> collectors_;
};

}  // namespace parashard
