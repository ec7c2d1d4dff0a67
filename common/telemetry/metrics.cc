#include "common/telemetry/metrics.h"

#include <utility>

#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"

namespace parashard {
namespace {

std::string FullName(const Metric& metric) { return "parashard_" + std::string(metric.name); }

template <typename Builder>
auto& FamilyOf(Builder builder, const Metric& metric, prometheus::Registry& registry) {
  return builder.Name(FullName(metric)).Help(std::string(metric.help)).Register(registry);
}

void AddTo(prometheus::MetricFamily& family, const CollectedMetrics::Sample& sample) {
  family.name = FullName(sample.metric);
  family.help = sample.metric.help;
  family.type = family.name.ends_with("_total") ? prometheus::MetricType::Counter
                                                : prometheus::MetricType::Gauge;
  prometheus::ClientMetric& exported = family.metric.emplace_back();
  for (const auto& [name, value] : sample.labels) exported.label.push_back({name, value});
  exported.counter.value = exported.gauge.value = sample.value;
}

}  // namespace

double UnixTime() { return Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

Metrics::Metrics() : registry_(std::make_unique<prometheus::Registry>()) {}

Metrics::~Metrics() = default;

prometheus::Counter& Metrics::Counter(const Metric& metric, const Labels& labels) {
  return FamilyOf(prometheus::BuildCounter(), metric, *registry_).Add(labels);
}

prometheus::Gauge& Metrics::Gauge(const Metric& metric, const Labels& labels) {
  return FamilyOf(prometheus::BuildGauge(), metric, *registry_).Add(labels);
}

prometheus::Histogram& Metrics::DurationHistogram(const Metric& metric, const Labels& labels) {
  return FamilyOf(prometheus::BuildHistogram(), metric, *registry_)
      .Add(labels, std::vector<double>{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                       0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60});
}

void Metrics::Publish(const std::string& component, CollectedMetrics collected) {
  auto shared = std::make_shared<const CollectedMetrics>(std::move(collected));
  const std::lock_guard lock(mutex_);
  published_[component].swap(shared);
}

void Metrics::SetCollector(const std::string& component,
                           std::function<CollectedMetrics()> collect) {
  const std::lock_guard lock(mutex_);
  collectors_[component] = std::move(collect);
}

std::vector<std::shared_ptr<const CollectedMetrics>> Metrics::Published() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const CollectedMetrics>> all;
  all.reserve(published_.size());
  for (const auto& [component, collected] : published_) all.push_back(collected);
  for (const auto& [component, collect] : collectors_) {
    if (collect) all.push_back(std::make_shared<const CollectedMetrics>(collect()));
  }
  return all;
}

std::string Metrics::Text() const {
  std::map<std::string_view, prometheus::MetricFamily> by_name;
  for (const auto& collected : Published()) {
    for (const CollectedMetrics::Sample& sample : collected->values) {
      AddTo(by_name[sample.metric.name], sample);
    }
  }
  std::vector<prometheus::MetricFamily> families = registry_->Collect();
  for (auto& [name, family] : by_name) families.push_back(std::move(family));
  AddTo(families.emplace_back(), {{"ready", "1 if the process is ready for work, and 0 if not."},
                                  {},
                                  health_ == Health::kReady ? 1.0 : 0.0});
  return prometheus::TextSerializer().Serialize(families);
}

void Metrics::AdvanceHealth(Health health) {
  const std::lock_guard lock(mutex_);
  if (health > health_) health_ = health;
}

}  // namespace parashard
