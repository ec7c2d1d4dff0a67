#include "tools/cli/command_line.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <iostream>
#include <memory>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "communicator/cluster/role.h"
#include "python/version.h"
#include "table/index/shards.h"
#include "tools/cli/checkpoint/checkpoint_commands.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/python_host.h"
#include "tools/cli/unknown_arguments.h"
#include "tools/launch/launch_flags.h"

namespace parashard {
namespace {

struct Action {
  std::function<Exit(Process&)> run;
  std::function<bool()> needs_python;  // May be null.
};

// A subcommand, and the flags that it will be run with if it is chosen.
template <typename Flags>
struct Subcommand {
  Subcommand(CLI::App& parent, const std::string& name, const std::string& help,
             Exit (*run)(Process&, const Flags&), Action& action)
      : app(*parent.add_subcommand(name, help)) {
    app.callback([&action, run, chosen = flags] {
      action.run = [=](Process& process) { return run(process, *chosen); };
      if constexpr (requires { NeedsPython(*chosen); })
        action.needs_python = [=] { return NeedsPython(*chosen); };
    });
  }

  template <typename T>
  CLI::Option* Option(const std::string& name, const std::string& type, T& value,
                      const std::string& help) {
    return app.add_option(name, value, help)->type_name(type);
  }

  template <typename T>
  void Argument(const std::string& name, T& value, const std::string& help) {
    Option(name, "", value, help)->required();
  }

  void Repeated(const std::string& name, const std::string& type, std::vector<std::string>& values,
                const std::string& help) {
    Option(name, type, values, help + "; may be repeated")->allow_extra_args(false);
  }

  // Sets `value` to the enumerator whose index is that of the chosen name.
  template <typename Enum, typename T>
  CLI::Option* Choice(const std::string& name, std::span<const std::string_view> names, T& value,
                      const std::string& help) {
    const auto choose = [names, &value](const std::string& text) {
      value = static_cast<Enum>(std::ranges::find(names, text) - names.begin());
    };
    return app.add_option_function<std::string>(name, choose, help)
        ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())).description(""))
        ->type_name(absl::StrJoin(names, "|"));
  }

  void Job() {
    Argument("JOB", flags->job, "The job file");
    Repeated("--set", "KEY=VALUE", flags->overrides, "Override a key of the job file");
  }

  void JobAndModel() {
    Job();
    Option("--checkpoint", "DIR", flags->checkpoint,
           "The model (default: the job's checkpoint.dir)");
  }

  CLI::App& app;
  const std::shared_ptr<Flags> flags = std::make_shared<Flags>();
};

void AddTrain(CLI::App& app, Action& action) {
  Subcommand train(
      app, "train",
      "Train on a local cluster, on an engine's tasks or, with TRAINING_ROLE set, as one process",
      Train, action);
  TrainFlags& flags = *train.flags;
  train.Job();
  train.Option("--server_num", "N", flags.server_count, "Servers to start, in all (default 1)")
      ->take_last()
      ->check(CLI::Range(1U, kShardCount).description(""));
  train
      .Option("--trainer_num", "M", flags.trainer_count,
              "Trainers of the local cluster (default 1)")
      ->check(CLI::Range(1U, Role::kMaxTrainers).description(""));
  train.app.add_flag("--resume", flags.resume, "Go on from the last checkpoint, if there is one");
  train.app.add_flag("--json", flags.json, "Print the result as one JSON object");
}

void AddPredict(CLI::App& app, Action& action) {
  Subcommand predict(app, "predict", "Print a score for each sample, in input order", Predict,
                     action);
  predict.JobAndModel();
  predict.app.add_flag("--ins-ids", predict.flags->with_ins_ids,
                       "Print each sample's instance id and a tab before its score");
  predict.Argument("FILE", predict.flags->files,
                   "Data in the job's format; the label may be absent");
}

void AddEval(CLI::App& app, Action& action) {
  Subcommand eval(app, "eval", "Measure a model on labelled files", Eval, action);
  EvalFlags& flags = *eval.flags;
  eval.JobAndModel();
  eval.Option("--by", "COLUMN", flags.by, "Add the metrics for each value of this column")
      ->check(
          [](const std::string& name) { return name.empty() ? "it needs a column's name" : ""; });
  eval.app.add_flag("--importance", flags.with_importance,
                    "Add each column's permutation importance");
  eval.app.add_flag("--json", flags.json, "Print the result as one JSON object");
  eval.Argument("FILE", flags.files, "Data in the job's format");
}

void AddReport(CLI::App& app, Action& action) {
  Subcommand report(app, "report", "Print an HTML page that shows several runs side by side",
                    CompareRuns, action);
  report.Argument("DIR", *report.flags,
                  "The runs' report.dir, which by default is their checkpoint.dir");
}

void AddData(CLI::App& app, Action& action) {
  CLI::App& parent = *app.add_subcommand("data", "Work on a job's data, with no cluster");
  parent.require_subcommand(1);
  Subcommand check(parent, "check", "Read the data, and report its rows, bad rows and slots",
                   CheckData, action);
  check.Job();
  check.app.add_flag("--json", check.flags->json, "Print the report as one JSON object");
}

void AddServe(CLI::App& app, Action& action) {
  Subcommand serve(app, "serve",
                   "Run a table server, a follower or a model's HTTP server until it is signalled",
                   Serve, action);
  ServeFlags& flags = *serve.flags;
  serve.Option("--listen", "HOST:PORT", flags.listen,
               "The address; port 0 picks a free one (default: PARASHARD_LISTEN, or else POD_IP "
               "and PADDLE_PORT)");
  serve.Option("--dir", "DIR", flags.dir,
               "The server's own folder, for its log and its spill (default on a fixed port: one "
               "under ~/.local/state/parashard/servers)");
  serve.Option(
      "--memory", "SIZE", flags.memory,
      "Its memory budget, such as 8GiB (default: a share of the cgroup's or the machine's). With "
      "--follow, the largest model to hold outside the page cache (default: 64MiB)");
  serve.Choice<Durability>("--durability", kDurabilityNames, flags.durability,
                           "What an acknowledged change survives: nothing, a kill, or a power cut "
                           "(default: log with --dir or a fixed port)");
  serve.Repeated("--allow-dir", "DIR", flags.allowed_folders,
                 "A folder that clients may save and load under (default: this one)");
  serve.Option("--metrics", "HOST:PORT", flags.metrics,
               "Where to answer /metrics, /healthz and /readyz (default: PARASHARD_METRICS)");
  serve.Option("--coordinator", "URL", flags.coordinator,
               "Join the cluster of etcd://HOST:PORT[,HOST:PORT...]/JOB, or of the server at "
               "HOST:PORT, which may be this one (default: PARASHARD_COORDINATOR)");
  serve.Option("--replicas", "N", flags.replicas, "How many servers hold each row (default 1)")
      ->check(CLI::Range(1U, StorageSettings::kMaxReplicas).description(""));
  serve
      .Option(
          "--servers", "N", flags.first_servers,
          "How many servers a new cluster waits for (default: those that its first client finds)")
      ->check(CLI::Range(1U, kShardCount).description(""));
  serve.Option("--advertise", "HOST[:PORT]", flags.advertise,
               "Where the cluster reaches this server (default: the address that it listens on)");
  CLI::Option* follow = serve.Option(
      "--follow", "DIR", flags.follow,
      "Be read-only, and serve each version that is published in this checkpoint folder");
  CLI::Option* http = serve.Option(
      "--http", "HOST:PORT", flags.http,
      "Score over the Open Inference Protocol. Beyond loopback, it needs PARASHARD_HTTP_TOKEN");
  for (const char* other : {"--dir", "--durability", "--allow-dir", "--coordinator", "--replicas",
                            "--servers", "--advertise"}) {
    follow->excludes(other);
    http->excludes(other);
  }
  serve
      .Option("--shard", "I/N", flags.shard,
              "Hold only the rows of follower I of N, from 0 (default: all)")
      ->needs(follow)
      ->excludes(http);
  serve
      .Option("--followers", "HOST:PORT,...", flags.followers,
              "Read the model's rows from these followers, in the order of their --shard")
      ->needs(http)
      ->excludes(follow, "--listen", "--memory");
  serve
      .Option("--module", "FILE.py:CLASS", flags.module,
              "The class of a PyTorch model, as in model.module")
      ->needs(http);
  CLI::Option* certificate = serve.Option("--tls-cert", "FILE", flags.tls_certificate,
                                          "Speak HTTPS, with this chain of certificates in PEM");
  certificate->needs(
      http,
      serve.Option("--tls-key", "FILE", flags.tls_key, "Its private key")->needs(certificate));
}

void AddStatus(CLI::App& app, Action& action) {
  Subcommand status(app, "status", "Show what servers hold and do, and who waits for whom",
                    ShowStatus, action);
  status.Option("ENDPOINT", "", status.flags->endpoints,
                "Servers, as HOST:PORT (default: PADDLE_PSERVERS_IP_PORT_LIST)");
  status
      .Option("--coordinator", "URL", status.flags->coordinator,
              "Show all servers of this cluster (default: PARASHARD_COORDINATOR)")
      ->excludes("ENDPOINT");
  status.app.add_flag("--json", status.flags->json, "Print it as one JSON object");
}

void AddDrain(CLI::App& app, Action& action) {
  Subcommand drain(app, "drain", "Move a server's partitions away, and wait until it holds none",
                   Drain, action);
  drain.Argument("ENDPOINT", drain.flags->endpoint, "The server, as HOST:PORT");
  drain.Option("--coordinator", "URL", drain.flags->coordinator,
               "Its cluster (default: PARASHARD_COORDINATOR, or else the one that it names)");
  drain.app.add_flag("--give-up", drain.flags->gives_up,
                     "Stop waiting for a server that is down, and lose the rows that only it has");
}

// Returns how many of the arguments are parashard's own. From the program on, `launch` passes them
// on as they are, which the parser would not do with all.
int AddLaunch(CLI::App& app, Action& action, int argc, char** argv) {
  Subcommand launch(app, "launch", "Start and supervise this node's processes of a job", Launch,
                    action);
  launch.app.usage("parashard launch [OPTIONS] PROGRAM [ARGS]");
  for (const LaunchFlag& flag : kLaunchFlags) {
    launch.Option(flag.name, flag.type, launch.flags->values[flag.name],
                  absl::StrCat(flag.help, " [", flag.variable, "]"));
  }
  if (argc < 2 || std::string_view(argv[1]) != "launch") return argc;
  int own = 2;
  while (own < argc && argv[own][0] == '-' && std::string_view(argv[own]) != "--") {
    own = std::min(own + (std::strchr(argv[own], '=') != nullptr ? 1 : 2), argc);
  }
  const bool has_separator = own < argc && std::string_view(argv[own]) == "--";
  launch.flags->program.assign(argv + own + (has_separator ? 1 : 0), argv + argc);
  return own;
}

void AddImport(CLI::App& parent, Action& action) {
  Subcommand paddle(parent, "import-paddle",
                    "Convert the sparse tables of a PaddlePaddle text checkpoint", ImportPaddle,
                    action);
  ImportFlags& flags = *paddle.flags;
  PaddleFormat& format = flags.format;
  paddle.Argument("SOURCE", flags.source, "Paddle's folder, or that of one of its tables");
  paddle.Argument("DIR", flags.folder, "The new checkpoint's folder");
  paddle
      .Option("--dim", "D", format.embedx_dim, "The length of embedx. A row gets one weight more")
      ->required()
      ->check(CLI::Range(0U, TableSpec::kMaxDim - 1).description(""));
  paddle.Choice<PaddleRule>("--rule", kPaddleRuleNames, format.rule, "Paddle's optimizer rule")
      ->required();
  paddle.Option("--name", "NAME", flags.name, "The table's name (default: its folder's)");
  paddle.Option("--date", "YYYYMMDD", flags.date,
                "The day that unseen_days counts back from (default: today)");
  for (const auto& [name, value, help] :
       {std::tuple{"--lr", &format.lr, "The learning rate"},
        {"--initial-g2sum", &format.initial_g2sum, "Of the two adagrad rules"},
        {"--beta1", &format.beta1, "Of adam"},
        {"--beta2", &format.beta2, "Of adam"},
        {"--initial-range", &format.initial_range,
         "New rows start uniform within plus or minus this"}}) {
    paddle.Option(name, "X", *value, help)->capture_default_str();
  }
}

void AddCheckpoint(CLI::App& app, Action& action) {
  constexpr char kFolder[] = "A checkpoint folder, or one version in it";
  CLI::App& parent =
      *app.add_subcommand("checkpoint", "Work on a checkpoint folder, with no cluster");
  parent.require_subcommand(1);

  Subcommand list(parent, "list", "Show the versions", ListCheckpoint, action);
  list.Argument("DIR", *list.flags, kFolder);

  Subcommand verify(parent, "verify", "Check every byte of every version", VerifyCheckpoint,
                    action);
  verify.Argument("DIR", *verify.flags, kFolder);

  Subcommand get(parent, "get", "Print one key's row as JSON", GetRow, action);
  get.Argument("DIR", get.flags->folder, kFolder);
  get.Argument("KEY", get.flags->key, "A 64-bit number or, with --namespace, a text");
  get.Option("--table", "NAME", get.flags->table, "The table (default: the only sparse one)");
  get.Option("--namespace", "NAME", get.flags->name_space,
             "Hash KEY as a csv id: its column's namespace, or else its name");

  Subcommand save(
      parent, "export",
      "Write the tables as safetensors, the embeddings as Parquet, or the model as ONNX",
      ExportCheckpoint, action);
  save.Argument("DIR", save.flags->folder, kFolder);
  save.Argument("FILE", save.flags->file, "The file to write: .safetensors, .parquet or .onnx");
  save.Option("--ids", "JOB", save.flags->ids_job,
              "Find each key's text in this job's training data");
  save.Repeated("--list", "COLUMN", save.flags->list_columns,
                "A column whose ONNX input has several ids for each row");
  save.app.add_flag("--optimizer-state", save.flags->with_optimizer_state,
                    "Add the optimizers' state");

  Subcommand back(parent, "rollback", "Publish an earlier version again, as the newest",
                  RollBackCheckpoint, action);
  back.Argument("DIR", back.flags->folder, "A checkpoint folder that no job is training into");
  back.Argument("VERSION", back.flags->version, "The version's number or name");

  AddImport(parent, action);
}

Exit Main(int argc, char** argv, const PythonHost* python) {
  CLI::App app("A parameter server for models whose embedding tables outgrow one process.",
               "parashard");
  app.set_version_flag("--version", "parashard " PARASHARD_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  Action action;
  app.add_subcommand("demo", "Generate click logs and train DeepFM on 2 servers and 2 trainers")
      ->callback([&] { action.run = Demo; });
  AddTrain(app, action);
  AddPredict(app, action);
  AddEval(app, action);
  AddReport(app, action);
  AddData(app, action);
  AddServe(app, action);
  AddStatus(app, action);
  AddDrain(app, action);
  const int own_arguments = AddLaunch(app, action, argc, argv);
  AddCheckpoint(app, action);

  try {
    app.parse(own_arguments, argv);
  } catch (const CLI::Success& request) {
    return static_cast<Exit>(app.exit(request));
  } catch (const CLI::ParseError& error) {
    return Process().Fail(Invalid(DescribeUnknownArgument(app).value_or(error.what()),
                                  "\nRun with --help to see the commands and their flags."),
                          Exit::kUsageError);
  }
  if (!action.run) {
    std::cerr << app.help();
    return Exit::kUsageError;
  }
  if (python == nullptr && action.needs_python && action.needs_python()) {
    const absl::Status failure = ExecInPython({argv, argv + argc});
    return Process().Fail(failure);
  }
  Process process(python);
  return action.run(process);
}

}  // namespace

int RunCommand(int argc, char** argv, const PythonHost* python) {
  return static_cast<int>(Main(argc, argv, python));
}

}  // namespace parashard
