#include "worker/train/training_loop.h"

#include <algorithm>
#include <csignal>

#include "common/os/signals.h"

namespace parashard {

absl::Status TrainingLoop::TrainFrom(BatchPlan window) {
  const auto observe = [&](const Batch& batch, std::span<const float> outputs) {
    Observe(batch, outputs);
  };
  while (true) {
    BatchPlan part = UpToCheckpoint(window, position_.steps, position_.all_steps);
    PS_ASSIGN_OR_RETURN(const std::optional<BatchPlan> next, PlanAfter(window, part));
    PS_ASSIGN_OR_RETURN(const Pause pause, model_.Train(part, next, position_, observe));
    const uint64_t steps = pause.step - position_.steps;
    const bool ends_window = pause.step >= window.end_step;
    position_.all_steps += steps;
    position_.steps = ends_window ? 0 : pause.step;
    position_.windows += ends_window ? 1 : 0;
    PS_ASSIGN_OR_RETURN(const bool is_complete, AfterSteps(ends_window));
    if (is_complete) return absl::OkStatus();
    if (pause.is_terminated) return StoppedBy(SIGTERM);
    const uint64_t every = job_.checkpoint.every_steps;
    if (pause.is_save_due || (steps > 0 && every > 0 && position_.all_steps % every == 0))
      PS_RETURN_IF_ERROR(SaveInBackground());
    if (pause.is_regroup_due) return Regroup();
    if (!ends_window) continue;
    window = part = {};  // Frees the samples before the next are read.
    PS_ASSIGN_OR_RETURN(window, NextWindow());
  }
}

// The steps of `window` from `step` up to the next multiple of checkpoint.every_steps. The job has
// taken `all_steps` before them.
BatchPlan TrainingLoop::UpToCheckpoint(BatchPlan window, uint64_t step, uint64_t all_steps) const {
  window.first_step = step;
  if (const uint64_t every = job_.checkpoint.every_steps; every > 0)
    window.end_step = std::min(window.end_step, step + every - all_steps % every);
  return window;
}

// The GPU pass that will follow `part` of `window`, if its samples are in memory.
absl::StatusOr<std::optional<BatchPlan>> TrainingLoop::PlanAfter(const BatchPlan& window,
                                                                 const BatchPlan& part) {
  if (!job_.gpu) return std::nullopt;
  const uint64_t all_steps = position_.all_steps + part.end_step - part.first_step;
  if (part.end_step < window.end_step) return UpToCheckpoint(window, part.end_step, all_steps);
  PS_ASSIGN_OR_RETURN(const BatchPlan* next, PeekNextWindow());
  if (next == nullptr) return std::nullopt;
  return UpToCheckpoint(*next, 0, all_steps);
}

absl::Status TrainingLoop::SaveInBackground() {
  context_.times.Begin(Activity::kSaving);
  if (JobSaver* saver = model_.saver()) PS_RETURN_IF_ERROR(saver->SaveInBackground(Checkpoint()));
  return context_.membership.Barrier("begin a checkpoint");
}

absl::Status TrainingLoop::Regroup() {
  context_.times.Begin(Activity::kSaving);
  if (JobSaver* saver = model_.saver()) saver->Finish();
  PS_RETURN_IF_ERROR(context_.membership.Barrier("pause"));
  return Regrouping();
}

absl::Status TrainingLoop::SaveAfter(const absl::Status& trained) {
  // If SIGTERM has cancelled the work, the trainers have not stopped at one step.
  const bool is_stop = IsStoppedBy(trained, SIGTERM) && context_.cancellation.status().ok();
  if (!trained.ok() && !is_stop) return trained;
  context_.times.Begin(Activity::kSaving);
  if (JobSaver* saver = model_.saver()) {
    PS_ASSIGN_OR_RETURN(const uint64_t version, saver->Save(Checkpoint()));
    const char* advice = context_.is_resizable && context_.role().trainer_count > 1
                             ? ". To go on, add --resume, unless other trainers go on now."
                             : ". To go on, add --resume.";
    if (is_stop) context_.runtime.log("saved " + DescribeSave(version) + advice);
  }
  PS_RETURN_IF_ERROR(context_.membership.Barrier("save the model"));
  return trained;
}

}  // namespace parashard
