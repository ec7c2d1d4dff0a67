#include <iostream>

#include "CLI/CLI.hpp"
#include "communicator/cluster/role.h"
#include "table/shards.h"
#include "tools/cli/commands.h"

namespace parashard {
namespace {

void AddJob(CLI::App& command, std::string& job, std::vector<std::string>& overrides) {
  command.add_option("JOB", job, "The job file")->required()->type_name("");
  command.add_option("--set", overrides, "Override a key of the job file; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

Exit Main(int argc, char** argv) {
  Process process;
  CLI::App app("A parameter server for models whose embedding tables outgrow one process.",
               "parashard");
  app.require_subcommand(0, 1);

  CLI::App* demo = app.add_subcommand(
      "demo", "Generate click logs and train DeepFM on 2 servers and 2 trainers");

  TrainFlags train_flags;
  CLI::App* train = app.add_subcommand(
      "train", "Train on a local cluster or, with TRAINING_ROLE set, as one process of a cluster");
  AddJob(*train, train_flags.job, train_flags.overrides);
  train
      ->add_option("--server_num", train_flags.server_count,
                   "Servers of the local cluster (default 1)")
      ->check(CLI::Range(1U, kShardCount).description(""))
      ->type_name("N");
  train
      ->add_option("--trainer_num", train_flags.trainer_count,
                   "Trainers of the local cluster (default 1)")
      ->check(CLI::Range(1U, Role::kMaxTrainers).description(""))
      ->type_name("M");
  train->add_flag("--json", train_flags.json, "Print the result as one JSON object");

  PredictFlags predict_flags;
  CLI::App* predict =
      app.add_subcommand("predict", "Print a score for each sample, in input order");
  AddJob(*predict, predict_flags.job, predict_flags.overrides);
  predict
      ->add_option("--checkpoint", predict_flags.checkpoint,
                   "The model (default: the job's checkpoint.dir)")
      ->type_name("DIR");
  predict
      ->add_option("FILE", predict_flags.files, "Data in the job's format; the label may be absent")
      ->required()
      ->type_name("");

  ServeFlags serve_flags;
  CLI::App* serve = app.add_subcommand("serve", "Run one table server until it is signalled");
  serve
      ->add_option("--listen", serve_flags.listen,
                   "The address; port 0 picks a free one (default: POD_IP and PADDLE_PORT)")
      ->type_name("HOST:PORT");
  serve
      ->add_option("--allow-dir", serve_flags.allowed_folders,
                   "A folder that clients may save under; may be repeated (default: this one)")
      ->type_name("DIR")
      ->allow_extra_args(false);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return static_cast<Exit>(app.exit(request));
  } catch (const CLI::ParseError& error) {
    return process.Fail(
        Invalid(error.what(), "\nRun with --help to see the commands and their flags."),
        Exit::kWrongCall);
  }
  if (demo->parsed()) return Demo(process);
  if (train->parsed()) return Train(process, train_flags);
  if (predict->parsed()) return Predict(process, predict_flags);
  if (serve->parsed()) return Serve(process, serve_flags);
  std::cerr << app.help();
  return Exit::kWrongCall;
}

}  // namespace
}  // namespace parashard

int main(int argc, char** argv) { return static_cast<int>(parashard::Main(argc, argv)); }
