#include "worker/config/job_config.h"

#include <filesystem>

#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class JobConfigTest : public testing::Test {
 protected:
  // `more` starts on line 4, in [data].
  absl::StatusOr<JobConfig> Load(std::string_view more,
                                 const std::vector<std::string>& overrides = {}) {
    return JobConfig::Load(
        folder_.Write("job.toml", absl::StrCat("[data]\ntrain = [\"a\"]\nlabel = \"y\"\n", more)),
        overrides);
  }

  const ScratchFolder folder_;
};

TEST_F(JobConfigTest, HasTheDocumentedDefaults) {
  const JobConfig job = Must(Load(""));
  EXPECT_EQ(job.read.format.format, Format::kCsv);
  EXPECT_EQ(job.model.type, ModelType::kDeepFm);
  EXPECT_EQ(job.model.dim, 8U);
  EXPECT_THAT(job.model.hidden, ElementsAre(64, 32));
  EXPECT_EQ(job.sparse_optimizer, (Optimizer{.kind = OptimizerKind::kAdagrad,
                                             .lr = 0.1,
                                             .eps = 1e-10,
                                             .initial_accumulator_value = 3}));
  EXPECT_EQ(
      job.dense_optimizer,
      (Optimizer{
          .kind = OptimizerKind::kAdam, .lr = 0.003, .eps = 1e-8, .beta1 = 0.9, .beta2 = 0.999}));
  EXPECT_EQ(job.mode, Mode::kAsync);
  EXPECT_EQ(job.batch_size, std::nullopt);
  EXPECT_EQ(job.shuffle, Shuffle::kLocal);
  EXPECT_EQ(job.checkpoint.dir, std::filesystem::canonical(folder_.path()) / "model");
}

std::string Repeated(std::string_view piece, int count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

TEST_F(JobConfigTest, RefusesDeepNestingWhereverItStands) {
  const std::string key = Repeated("a.", 100'000) + "a";
  for (const std::string& line :
       {key + " = 1", "[" + key + "]", "[[" + key + "]]", "x = {" + key + " = 1}",
        Repeated("'a' . \"=\" . ", 50'000) + "a = 1", "x = " + Repeated("[", 100'000),
        "x = " + Repeated("{a = ", 100'000), R"(x = {b = """a"""", )" + key + " = 1}",
        R"(x = {b = 'a\', c = "\"", d = "", )" + key + " = 1}"}) {
    EXPECT_TRUE(FailsWith(Load("# it's\n" + line), "job.toml:5: this is nested too deeply"));
  }
  EXPECT_TRUE(FailsWith(Load("", {key + "=1"}), "the limit is 32 parts"));
  EXPECT_TRUE(FailsWith(Load(Repeated("a.", 32) + "a = 1"), "nested too deeply"));
  EXPECT_TRUE(FailsWith(Load(Repeated("a.", 31) + "a = 1"), "unknown key"));
}

TEST_F(JobConfigTest, TakesNoStringOrCommentForNesting) {
  const std::string text = Repeated("[{.", 100);
  for (const std::string quote : {"'", "\"", "'''", R"(""")"}) {
    const JobConfig job =
        Must(Load(absl::StrCat("pipe_command = ", quote, text, quote, " # ", text)));
    EXPECT_EQ(job.read.pipe_command, text);
  }
  EXPECT_EQ(Must(Load("", {"data.pipe_command=" + text})).read.pipe_command, text);
  EXPECT_EQ(Must(Load("[model]\nhidden = [" + Repeated("2.0, ", 40) + "]")).model.hidden.size(),
            40U);
}

TEST_F(JobConfigTest, ReadsEverySection) {
  const JobConfig job = Must(Load(R"(format = "multislot"
slots = [{name = "y", type = "uint64"}, {name = "price", type = "float", width = 3}]
column.seen = {namespace = "item", pooling = "mean"}
[model]
loss = "squared"
[optimizer.sparse]
type = "adam"
betas = [0.5, 0.6]
[train]
max_staleness = 2
shuffle = "none"
use_ps_gpu = false
[server]
)"));
  EXPECT_EQ(job.read.format.slots[1].width, 3U);
  EXPECT_TRUE(job.read.format.slots[1].is_float && job.read.format.column.at("seen").mean);
  EXPECT_EQ(job.read.format.label_kind, LabelKind::kNumber);
  EXPECT_EQ(job.sparse_optimizer.beta2, 0.6);
  EXPECT_EQ(job.max_staleness, 2U);
  EXPECT_EQ(job.shuffle, Shuffle::kNone);
  EXPECT_TRUE(job.notices.empty());
}

TEST_F(JobConfigTest, OverridesTakeTomlOrBareText) {
  const JobConfig job = Must(Load(
      "", {"train.mode=sync", "model.hidden=[4, 2]", "data.train=logs/*", "optimizer.dense.lr=1",
           "data.pipe_command=awk -v a=1 '#'", "checkpoint.dir=2026-01-02", "data.delimiter=\\t"}));
  EXPECT_EQ(job.mode, Mode::kSync);
  EXPECT_THAT(job.model.hidden, ElementsAre(4, 2));
  EXPECT_THAT(job.train, ElementsAre("logs/*"));
  EXPECT_EQ(job.dense_optimizer.lr, 1);
  EXPECT_EQ(job.read.pipe_command, "awk -v a=1 '#'");
  EXPECT_THAT(job.checkpoint.dir, testing::EndsWith("/2026-01-02"));
  EXPECT_EQ(job.read.format.delimiter, "\t");
  for (const std::string name : {"2026-12-25T10:00:00+00:00", "2026_12_25", "1.10"}) {
    EXPECT_THAT(Must(Load("", {"checkpoint.dir=" + name})).checkpoint.dir,
                testing::EndsWith("/" + name));
  }
  EXPECT_TRUE(FailsWith(Load("", {"epochs"}), "KEY=VALUE"));
  EXPECT_TRUE(FailsWith(Load("", {"train.epoch=2"}),
                        "--set: unknown key train.epoch. Did you mean train.epochs?"));
}

TEST_F(JobConfigTest, AnUnknownKeyGetsTheNearestKnownOne) {
  for (const auto& [text, complaint] :
       {std::pair{"fromat = \"csv\"",
                  "job.toml:4: unknown key data.fromat. Did you mean data.format?"},
        {"batch_size = 3", "Did you mean train.batch_size?"},
        {"[optimizer]\nlr = 1", "optimizer.dense.lr or optimizer.sparse.lr"},
        {"[modle]\ndim = 1\ntype = \"lr\"", "Did you mean model?"},
        {"column.a = {seperator = \"|\"}", "data.column.a.separator?"},
        {"format = \"multislot\"\nslots = [{nmae = \"y\"}]", "data.slots[0].name?"},
        {"[model]\nactivation = 1", "The keys here are args, dim, dropout, hidden, loss,"}}) {
    EXPECT_TRUE(FailsWith(Load(text), complaint));
  }
}

TEST_F(JobConfigTest, AWrongValueIsNamedWithItsPlace) {
  for (const auto& [text, complaint] :
       {std::pair{"[train]\nepochs = 0", "job.toml:5: train.epochs must be a whole number from 1"},
        {"[train]\nepochs = \"3\"", "not \"3\""},
        {"[train]\nbatch_size = 1.5", "train.batch_size"},
        {"[train]\nuse_ps_gpu = true\ndevice = \"gpu\"", "one of auto, cuda, cpu"},
        {"[train]\nuse_ps_gpu = true\ngpu_memory = \"much\"", "train.gpu_memory must be a size"},
        {"[server]\nmemory = \"\"", "job.toml:5: server.memory"},
        {"[model]\ntype = \"dlrm\"", "one of lr, fm, wide_deep, deepfm"},
        {"[model]\nhidden = []", "model.hidden"},
        {"[optimizer.sparse]\nlr = nan", "job.toml:5: optimizer.sparse.lr must be"},
        {"[optimizer.dense]\nbetas = [1, 1]", "optimizer.dense.betas must be"},
        {"[optimizer.dense]\ntype = \"rowwise_adagrad\"", "no rows"},
        {"format = \"multislot\"", "data.slots is required"},
        {"delimiter = \"\"", "one or more characters"},
        {"encoding = \"ansi\"", "job.toml:4: data.encoding must be one of iconv's names"},
        {"encoding = \"UTF-8//IGNORE\"", "data.encoding"},
        {"escape = \"/\"", "data.escape"},
        {"positive = []", "at least one label"},
        {"positive = [4, 5]\nnegative = [3, 4]", "also in data.positive"},
        {"column = 3", "must be a table"},
        {"test = [\"a\"", "not valid TOML"}}) {
    EXPECT_TRUE(FailsWith(Load(text), complaint));
  }
  EXPECT_TRUE(FailsWith(JobConfig::Load(folder_.Write("empty.toml", ""), {}),
                        "empty.toml: data.train is required"));
  EXPECT_TRUE(FailsWith(JobConfig::Load(folder_ / "none.toml", {}), "none.toml", "No such file"));
}

TEST_F(JobConfigTest, APassInTheDatasPatternNeedsTheirNumber) {
  const std::string online =
      "[online]\nfirst_day = \"20260301\"\ndone_file = \"logs/{day}/done\"\n";
  EXPECT_TRUE(FailsWith(Load(online, {"data.train=logs/{day}/{pass:02}/part-*"}),
                        "online.passes is required with {pass}"));
  const JobConfig job = Must(Load(online, {"data.train=logs/{day}/part-*"}));
  EXPECT_THAT(job.online.value_or(OnlineSettings()).partition_names, ElementsAre("0"));
}

TEST_F(JobConfigTest, AKeyWithNoEffectGetsANotice) {
  const JobConfig job = Must(Load(
      "format = \"libsvm\"\n[optimizer.sparse]\ntype = \"sgd\"\ninitial_accumulator_value = 3"));
  EXPECT_THAT(job.notices, ElementsAre(HasSubstr("data.label has no effect on libsvm data"),
                                       HasSubstr("has no effect with sgd")));
}

}  // namespace
}  // namespace parashard
