#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "dataset/dataset.h"
#include "dataset/format/fields.h"
#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;
using Lines = std::vector<std::string>;

// Each sample as "LABEL*WEIGHT DENSE... [ID:WEIGHT ...]...".
absl::StatusOr<Lines> Read(std::string_view text, const FormatOptions& format,
                           size_t chunk_bytes = 1 << 20) {
  const ScratchFolder folder;
  PS_ASSIGN_OR_RETURN(
      const Dataset dataset,
      Dataset::Load({{{folder.Write("data", text)}}},
                    {{.format = format, .chunk_bytes = chunk_bytes}}, Cancellation()));
  Lines lines;
  for (const auto& [index, row] : dataset.Order(std::nullopt)) {
    const Samples& block = dataset.blocks[index];
    std::string& line =
        lines.emplace_back(absl::StrCat(block.labels[row], "*", block.weights[row]));
    for (size_t k = 0; k < block.dense_count; ++k)
      absl::StrAppend(&line, " ", block.dense[row * block.dense_count + k]);
    for (size_t cell = row * block.slot_count; cell < (row + 1) * block.slot_count; ++cell) {
      line += " [";
      for (uint32_t i = block.offsets[cell]; i < block.offsets[cell + 1]; ++i) {
        absl::StrAppend(&line, i > block.offsets[cell] ? " " : "", block.ids[i], ":",
                        block.id_weight(i));
      }
      line += "]";
    }
  }
  return lines;
}

std::string Id(std::string_view name_space, std::string_view text, float weight = 1) {
  return absl::StrCat(FeatureHasher(name_space)(text), ":", weight);
}

FormatOptions Unlabelled(FormatOptions options) {
  options.label_kind = LabelKind::kUnused;
  return options;
}

std::string Utf16(std::string_view ascii, bool big_endian) {
  std::string wide = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return wide;
}

const FormatOptions kCsv{.label = "click", .dense = {"price"}};
constexpr std::string_view kClean = "click,price,site,ad\n1,2.5,a b,x\n0,,,y\n";

Lines CleanSamples() {
  return {absl::StrCat("1*1 2.5 [", Id("ad", "x"), "] [", Id("site", "a b"), "]"),
          absl::StrCat("0*1 nan [", Id("ad", "y"), "] []")};
}

TEST(Csv, ReadsTheSameHoweverItWasSaved) {
  const auto with = [](std::string_view from, std::string_view to) {
    return absl::StrReplaceAll(kClean, {{from, to}});
  };
  for (const std::string& text :
       Lines{std::string(kClean),
             with(",", "\t"),
             with(",", ";"),
             with(",", "|"),
             with(",", " , "),
             with(",", "\x01"),
             with(",", "::"),
             with("\n", "\r\n"),
             with("\n", "\r"),
             with("\n", "\n\n \n"),
             with("\n", ",\n"),
             with("y\n", "y"),
             with("y\n", "y\n,,,\n"),
             with("\n0,,", "\nclick,price,site,ad\n0,NaN,"),
             absl::StrCat("\xef\xbb\xbf", kClean),
             absl::StrCat("Report of each click\nsep=,\n\n", kClean),
             Utf16(kClean, false),
             Utf16(kClean, true),
             absl::StrCat(R"("click","price","site","ad")", "\n", R"("1","2,5","a b","x")", "\n",
                          R"("0","","","y")", "\n"),
             "AD;Site;PRICE;Click\nx;a b;2,5;Yes\ny;;;FALSE\n",
             ",click,price,site,ad\n0,+1,25e-1,a b,x\n1,-1.0,,,y\n",
             "click price site ad\n1  2.5 \"a b\" x\n0 ? \"\" y\n"}) {
    EXPECT_EQ(Must(Read(text, kCsv)), CleanSamples()) << text;
  }
}

TEST(Csv, GivenColumnsNeedNoHeader) {
  FormatOptions options = kCsv;
  options.columns = {"click", "price", "site", "ad"};
  EXPECT_EQ(Must(Read(kClean.substr(kClean.find('\n')), options)), CleanSamples());
  EXPECT_EQ(Must(Read(kClean, options)), CleanSamples());
  EXPECT_TRUE(FailsWith(Read("1,2\n0,1,a,b\n", options), "data:1:", "before column \"site\""));
}

TEST(Csv, GivenColumnsAllowADelimiterAtTheEndOfEachLine) {
  const FormatOptions options = Unlabelled({.label = "click", .columns = {"click", "site", "ad"}});
  EXPECT_EQ(Must(Read("1\ta\t\t\n0\tb\t\t\n", options)), Must(Read("1\ta\t\n0\tb\t\n", options)));
}

TEST(Csv, TwoDelimitersThatFitAreToldApartByTheValuesOrRefused) {
  const FormatOptions options = Unlabelled({.label = "y", .dense = {"x"}, .columns = {"y", "x"}});
  EXPECT_THAT(Must(Read("1;2,5\n", options)), ElementsAre("0*1 2.5"));
  const FormatOptions ids = Unlabelled({.label = "y", .columns = {"y", "a", "b"}});
  EXPECT_EQ(Must(Read("p|q|r,s\n", ids)), Must(Read("1\tp|q|r\ts\n", ids)));
  EXPECT_TRUE(FailsWith(Read("p,q;r\n", ids), "cut at \",\" or at \";\"", "data.delimiter"));
}

TEST(Csv, QuotedCellsMaySpanLinesAndChunks) {
  std::string text = "click,site\n";
  for (int i = 0; i < 50; ++i) text += "1,\"a,\"\"b\"\"\r\nc\"\n0,5\" disk\n";
  for (const size_t chunk_bytes : {16, 17, 23, 4096}) {
    const Lines lines = Must(Read(text, {.label = "click"}, chunk_bytes));
    ASSERT_EQ(lines.size(), 100U);
    EXPECT_EQ(lines[98], "1*1 [" + Id("site", "a,\"b\"\nc") + "]");
    EXPECT_EQ(lines[99], "0*1 [" + Id("site", "5\" disk") + "]");
    EXPECT_TRUE(FailsWith(Read(text + "2,x\n", {.label = "click"}, chunk_bytes), "data:152:"));
  }
}

TEST(Csv, HasSampleWeightsAndCellsOfWeightedIds) {
  const FormatOptions options{
      .label = "y",
      .positive = {"buy"},
      .weight = "w",
      .ignore = {"id"},
      .column = {{"seen", {.name_space = "item", .separator = "|", .weight_separator = ":"}}}};
  EXPECT_THAT(Must(Read("id,y,w,seen\n7,buy,0.5,a| b:2 ||c\n8,look,3,\n", options)),
              ElementsAre(absl::StrCat("1*0.5 [", Id("item", "a"), " ", Id("item", "b", 2), " ",
                                       Id("item", "c"), "]"),
                          "0*3 []"));
  EXPECT_TRUE(FailsWith(Read("id,y,w,seen\n7,buy,-1,a\n", options), "column \"w\"", "negative"));
}

TEST(Csv, ErrorsNameTheLineAndColumn) {
  for (const auto& [line, message] :
       {std::pair{"2,1,a,b", "column \"click\": \"2\" is not 0/1"},
        {",1,a,b", "the label is empty"},
        {"1,cheap,a,b", "column \"price\": \"cheap\" is not a number"},
        {"1,inf,a,b", "not a finite"},
        {"1,1,a,b,", "5 cells"},
        {"1,1e39,a,b", "not a finite"},
        {"1,1,a", "before column \"ad\""},
        {"1,1,a,b,c", "5 cells"},
        {"1,1,\"a,b", "never closed"},
        {"1,1,\"a\"a,b", "after its closing quote"}}) {
    EXPECT_TRUE(FailsWith(Read(absl::StrCat(kClean, "\n", line, "\n"), kCsv), "data:5: ", message,
                          "max_bad_rows"));
  }
  EXPECT_TRUE(FailsWith(Read("clik,price,a\n", kCsv), "no column \"click\" for data.label",
                        "Did you mean \"clik\""));
  EXPECT_TRUE(FailsWith(Read("click,price,a,A\n", kCsv), "two columns are called \"a\""));
  EXPECT_TRUE(FailsWith(Read(kClean, {.label = "click", .ignore = {"sight"}}),
                        "\"sight\" for data.ignore"));
  EXPECT_TRUE(FailsWith(Read(kClean, {.label = "click", .dense = {"click"}}),
                        "data.label and again in data.dense"));
  EXPECT_TRUE(FailsWith(Read("PAR1\x15\x04\x15\xb0", kCsv), "Parquet", "pipe_command"));
}

TEST(Csv, AQuotedCellMayHoldLinesThatLookLikeRows) {
  const std::string text = "y\tquery\n1\t\"cheap tv\n0\tradio\n1\ttv 55\"\n";
  EXPECT_THAT(Must(Read(text, {.label = "y"})),
              ElementsAre("1*1 [" + Id("query", "cheap tv\n0\tradio\n1\ttv 55") + "]"));
  EXPECT_TRUE(FailsWith(Read(text + "0\t\"a\n1\tb", {.label = "y"}), "data:5: in 2 lines",
                        "never closed", "data.quotes"));
  EXPECT_THAT(
      Must(Read(text, {.label = "y", .quotes = false})),
      ElementsAre("1*1 [" + Id("query", "\"cheap tv") + "]", "0*1 [" + Id("query", "radio") + "]",
                  "1*1 [" + Id("query", "tv 55\"") + "]"));
}

TEST(Csv, AFileHasOneDecimalMark) {
  const FormatOptions options{.label = "y", .dense = {"x"}};
  EXPECT_THAT(Must(Read("y;x\n1;2.345\n1;1.234,5\n", options)),
              ElementsAre("1*1 2345", "1*1 1234.5"));
  EXPECT_THAT(Must(Read("y;x\n1;2.345\n1;0.5\n", options)), ElementsAre("1*1 2.345", "1*1 0.5"));
  EXPECT_THAT(Must(Read("y,x\n1,2.345\n", options)), ElementsAre("1*1 2.345"));
  EXPECT_TRUE(FailsWith(Read("y;x\n1;77.516\n", options), "line 2", "data.decimal"));
}

TEST(Csv, PointsThatMayStandBetweenThousandsNeedTheDecimalMark) {
  FormatOptions options{.label = "y", .dense = {"x"}};
  const std::string wholes = "1,780\n1,12\n1,-3\n1,0\n1,455\n";
  const auto first = [&](const std::string& rows) {
    return Must(Read("y,x\n" + rows, options))[0];
  };
  EXPECT_TRUE(FailsWith(Read("y,x\n1,56.770\n" + wholes, options), "line 2", "56.77 or 56770",
                        "data.decimal"));
  EXPECT_EQ(first("1,1.382\n" + wholes), "1*1 1.382");
  EXPECT_EQ(first("1,56.770\n1,0.5\n" + wholes), "1*1 56.77");
  EXPECT_EQ(first("1,56.770\n1,0\n1,1\n1,-1\n1,999\n"), "1*1 56.77");
  options.decimal = ',';
  EXPECT_EQ(first("1,56.770\n" + wholes), "1*1 56770");
}

TEST(Csv, ARepeatedHeaderIsNoSampleAndAWholeNumberHasOneKey) {
  const FormatOptions options{.label = "y", .positive = {"buy"}};
  for (const FormatOptions& way : {options, Unlabelled(options)}) {
    const std::string sample = "0*1 [" + Id("x", "13") + "]";
    EXPECT_THAT(Must(Read("y,x\nlook,13\ny,x\nlook,13.0\n", way)), ElementsAre(sample, sample));
  }
}

TEST(Csv, TheModelsDecimalMarkDecidesWhatAFileLeavesOpen) {
  const FormatOptions options{.label = "y", .dense = {"x"}, .spelling = {.decimal = ','}};
  EXPECT_THAT(Must(Read("y;x\n1;1.500\n", options)), ElementsAre("1*1 1500"));
  EXPECT_THAT(Must(Read("y;x\n1;1,500\n", options)), ElementsAre("1*1 1.5"));
  EXPECT_THAT(Must(Read("y;x\n1;2.5\n1;0.125\n", options)), ElementsAre("1*1 2.5", "1*1 0.125"));
  EXPECT_TRUE(
      FailsWith(Read("y;x\n1;2.5\n1;1.500\n", options), "data:3:", "1.5 or 1500", "data.decimal"));
}

// The ids that a quoted cell gives.
std::string IdsOf(std::string_view cell, FormatOptions options = {}) {
  options.label = "y";
  const absl::StatusOr<Lines> lines =
      Read(absl::StrCat("y,x\n1,\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"\n"), options);
  return lines.ok() ? lines->at(0).substr(4) : std::string(lines.status().message());
}

std::string Ids(std::initializer_list<std::string_view> texts) {
  const auto add = [](std::string* out, std::string_view text) { *out += Id("x", text); };
  return "[" + absl::StrJoin(texts, " ", add) + "]";
}

TEST(Ids, HaveOneKeyWhoeverWroteThem) {
  for (const auto& [cell, id] : {std::pair{"True", "true"},
                                 {"TRUE", "true"},
                                 {"False", "false"},
                                 {"1.2345678E7", "12345678"},
                                 {"1.0E7", "10000000"},
                                 {"-2.5E10", "-25000000000"},
                                 {"9.007199254740991E15", "9007199254740991"}}) {
    EXPECT_EQ(IdsOf(cell), Ids({id})) << cell;
  }
  for (const char* cell : {"", "NULL", "null", "\\N", "NaN"}) EXPECT_EQ(IdsOf(cell), "[]") << cell;
  EXPECT_EQ(IdsOf("True|NULL|1.0E7", {.column = {{"x", {.separator = "|"}}}}),
            Ids({"true", "10000000"}));
}

TEST(Ids, ThatOnlyLookAlikeStayApart) {
  for (const char* cell : {"03e48276",     "1E7",
                           "1.5E3",        "1.2e7",
                           "1.23457E+11",  "1.2E07",
                           "0.5E8",        "12.5E7",
                           "1.23456789E7", "9.007199254740992E15",
                           "1.0E16",       "1.E7",
                           "1.0E",         "NA",
                           "None",         "Null",
                           "nan",          "007",
                           "[deleted]",    "[18-25]",
                           "[0, 10)",      "[HD] Cats, dogs [2019]"}) {
    EXPECT_EQ(IdsOf(cell), Ids({cell})) << cell;
  }
}

TEST(Ids, KeepTheirBytesUnderTheFirstRule) {
  for (const char* cell : {"True", "NULL", "\\N", "1.2345678E7", "['a', 'b']", "[a, b]", "caf\xe9"})
    EXPECT_EQ(IdsOf(cell, {.spelling = {SpellingRule::kVerbatim}}), Ids({cell})) << cell;
}

TEST(Ids, MayBeAListInOneCell) {
  for (const char* cell : {"['a', 'b']", R"(["a","b"])", "['a'\n 'b']", "['a', None, \"b\",]"})
    EXPECT_EQ(IdsOf(cell), Ids({"a", "b"})) << cell;
  for (const char* cell : {"[1, 20]", "[ 1 20]", "[1.0, 20.0]", "[ 1. 20. nan]"})
    EXPECT_EQ(IdsOf(cell), Ids({"1", "20"})) << cell;
  EXPECT_EQ(IdsOf("[]"), "[]");
  EXPECT_EQ(IdsOf(R"(['it\'s, x', "caf\u00e9", '\xe9', True])"),
            Ids({"it's, x", "caf\u00e9", "\u00e9", "true"}));
  for (const char* cell : {"[a, b]", "[[1], [2]]", "[{'id': 1}]", "['a', 'b]", "[1 2 ... 9]"})
    EXPECT_THAT(IdsOf(cell), testing::HasSubstr("looks like a list")) << cell;
  const FormatOptions cut{.column = {{"x", {.separator = ","}}}};
  EXPECT_EQ(IdsOf("[a, b]", cut), Ids({"a", "b"}));
  EXPECT_EQ(IdsOf("[a]", cut), Ids({"a"}));
  EXPECT_EQ(IdsOf("[a, b]", {.column = {{"x", {.separator = "|"}}}}), Ids({"[a, b]"}));
}

TEST(Csv, BackslashesEscapeQuotesOnlyIfTheJobSaysSo) {
  const std::string text =
      "y,x\n"
      R"(1,"24\" screen, \\ \"new\"")"
      "\n"
      R"(0,"c:\\")"
      "\n";
  EXPECT_TRUE(FailsWith(Read(text, {.label = "y"}), "data:2:", "backslash", "data.escape"));
  EXPECT_THAT(Must(Read(text, {.label = "y", .escapes = true})),
              ElementsAre("1*1 " + Ids({R"(24" screen, \ "new")"}), "0*1 " + Ids({"c:\\"})));
  EXPECT_EQ(IdsOf("c:\\"), Ids({"c:\\"}));
}

TEST(Csv, ADelimiterMayHaveSeveralCharacters) {
  const std::string text = "1::\"a::\nb\"\n0::Alien: 3, The\n";
  const Lines expected = {"1*1 " + Ids({"a::\nb"}), "0*1 " + Ids({"Alien: 3, The"})};
  EXPECT_EQ(Must(Read(text, {.label = "y", .columns = {"y", "x"}})), expected);
  EXPECT_THAT(Must(Read("y<>x\n1<>a<b\n", {.label = "y", .delimiter = "<>"})),
              ElementsAre("1*1 " + Ids({"a<b"})));
}

TEST(Labels, SeveralMayBePositiveButNoneEmpty) {
  const FormatOptions options{.label = "y", .positive = {"4", "5"}};
  EXPECT_THAT(Must(Read("y;x\n3;\n4;\n5.0;\n4,0;\n4,5;\n", options)),
              ElementsAre("0*1 []", "1*1 []", "1*1 []", "1*1 []", "0*1 []"));
  EXPECT_TRUE(FailsWith(Read("y,x\n\\N,a\n", options), "data:2:", "an empty cell"));
}

TEST(Text, IsDecodedAcrossAnyChunks) {
  std::string utf8 = "y,x\n";
  std::string latin = utf8;
  for (int i = 0; i < 40; ++i) {
    utf8 += "1,K\u00f6ln \u20ac\n";
    latin += "1,K\xf6ln \x80\n";
  }
  const Lines expected(40, "1*1 " + Ids({"K\u00f6ln \u20ac"}));
  const FormatOptions windows{.label = "y", .encoding = "windows-1252"};
  for (const size_t chunk_bytes : {16, 17, 4096}) {
    EXPECT_EQ(Must(Read(utf8, {.label = "y"}, chunk_bytes)), expected);
    EXPECT_EQ(Must(Read(latin, windows, chunk_bytes)), expected);
    EXPECT_EQ(Must(Read("\xef\xbb\xbf" + utf8, windows, chunk_bytes)), expected);
    for (const char* end :
         {"1,\xf6ln\n", "1,\xc3\n", "1,\xe2\x82", "1,\xed\xa0\x80\n", "1,\xc0\x80\n"}) {
      EXPECT_TRUE(FailsWith(Read(utf8 + end, {.label = "y"}, chunk_bytes),
                            "data: line 42: the byte 0x", "not valid UTF-8", "data.encoding"));
    }
  }
}

TEST(Text, InUtf16NeedsItsMarkOrItsName) {
  const std::string bare = Utf16(kClean, false).substr(2);
  EXPECT_TRUE(FailsWith(Read(bare, kCsv), "line 1 has a zero byte", "data.encoding"));
  FormatOptions options = kCsv;
  options.encoding = "UTF-16LE";
  EXPECT_EQ(Must(Read(bare, options)), CleanSamples());
}

TEST(Numbers, TakeDecimalCommasAndThousandsButNeverGuess) {
  for (const char* text :
       {"1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "+1.2345e3"}) {
    EXPECT_EQ(Must(ParseNumber(text)), 1234.5) << text;
  }
  EXPECT_EQ(Must(ParseNumber("-0,125")), -0.125);
  EXPECT_EQ(Must(ParseNumber("1e-60")), 0);
  EXPECT_TRUE(FailsWith(ParseNumber("1,250"), "1250 or 1.25", "data.decimal"));
  EXPECT_EQ(Must(ParseNumber("1,250", '.')), 1250);
  EXPECT_EQ(Must(ParseNumber("1,250", ',')), 1.25);
  EXPECT_EQ(Must(ParseNumber("1.250", ',')), 1250);
  EXPECT_TRUE(FailsWith(ParseNumber("1.5e3", ','), "not a number with a decimal comma"));
  for (const char* text : {"", "-", "1,2,3", "1 2", "0x10", "1.5.2", "1.234 567,5", "+-1", "3%"}) {
    EXPECT_TRUE(FailsWith(ParseNumber(text), "not a number")) << text;
  }
}

TEST(Criteo, HasThirteenCountsAndTwentySixIds) {
  const std::string features =
      absl::StrCat("5\t", std::string(11, '\t'), "-1\t68fd1e64", std::string(25, '\t'), "\n");
  std::string expected = "*1 5";
  for (int i = 0; i < 11; ++i) expected += " nan";
  expected += " -1 [" + Id("C1", "68fd1e64") + "]";
  for (int i = 0; i < 25; ++i) expected += " []";
  const FormatOptions options{.format = Format::kCriteo};
  EXPECT_THAT(Must(Read("1\t" + features, options)), ElementsAre("1" + expected));
  EXPECT_THAT(Must(Read("1\t" + features, Unlabelled(options))), ElementsAre("0" + expected));
  EXPECT_THAT(Must(Read(features, Unlabelled(options))), ElementsAre("0" + expected));
  EXPECT_TRUE(
      FailsWith(Read("Clicks" + std::string(39, '\t') + "\n1\t" + features, Unlabelled(options)),
                "data:1:", "title"));
  EXPECT_TRUE(FailsWith(Read(features, options), "data:1:", "39 cells of 40"));
}

TEST(Libsvm, IndexesAreWeightedIds) {
  const FormatOptions options{.format = Format::kLibsvm};
  EXPECT_THAT(
      Must(Read("# made by hand\n+1 qid:3 0:1 7:0.5 9:0 # why\n-1\n0\t18446744073709551615:-2 \n",
                options)),
      ElementsAre("1*1 [0:1 7:0.5]", "0*1 []", "0*1 [18446744073709551615:-2]"));
  EXPECT_THAT(Must(Read("3:1\n", Unlabelled(options))), ElementsAre("0*1 [3:1]"));
  EXPECT_THAT(
      Must(Read("2.5 3:1\n", {.format = Format::kLibsvm, .label_kind = LabelKind::kNumber})),
      ElementsAre("2.5*1 [3:1]"));
  for (const char* word : {"7", "x:1", "7:", "-7:1", "1:2:3"}) {
    EXPECT_TRUE(FailsWith(Read(absl::StrCat("1 1:1\n1 ", word), options), "data:2: feature", word));
  }
  EXPECT_TRUE(FailsWith(Read("3:1\n", options), "instead of a label"));
}

const FormatOptions kMultislot{
    .format = Format::kMultislot,
    .label = "click",
    .ignore = {"note"},
    .column = {{"user", {.name_space = "u"}}},
    .slots = {{"item"}, {"click"}, {"size", true, 2}, {"note"}, {"user"}}};

TEST(Multislot, SlotsAreCountsAndValues) {
  const std::string first = absl::StrCat("*1 0.5 -1 [0:1 9:1] [", FeatureHasher("u")(9), ":1]");
  EXPECT_THAT(Must(Read("2 0 9 1 1 2 0.5 -1 1 x 1 9\n0 1 0 0 0 0 \n", kMultislot)),
              ElementsAre("1" + first, "0*1 nan nan [] []"));
  EXPECT_THAT(Must(Read("2 0 9 1 1 2 0.5 -1 1 x 1 9\n", Unlabelled(kMultislot))),
              ElementsAre("0" + first));
  EXPECT_THAT(Must(Read("2 0 9 2 0.5 -1 1 x 1 9\n", Unlabelled(kMultislot))),
              ElementsAre("0" + first));
}

TEST(Multislot, ValuesOfEveryLengthReadTheSameBetweenSpacesAsBetweenTabs) {
  const FormatOptions format{.format = Format::kMultislot,
                             .label = "y",
                             .ignore = {"pad"},
                             .slots = {{"y"}, {"id"}, {"x", true}, {"pad"}}};
  const auto read = [&](std::string_view id, std::string_view x, std::string_view gap) {
    const std::string line = absl::StrCat("1 0 1 ", id, " 1 ", x, " 1 some-padding\n");
    const absl::StatusOr<Lines> lines = Read(absl::StrReplaceAll(line, {{" ", gap}}), format);
    return lines.ok() ? lines->at(0) : "refused";
  };
  const std::string largest = "18446744073709551615";
  EXPECT_EQ(read(largest, "90210", " "), absl::StrCat("0*1 90210 [", largest, ":1]"));
  EXPECT_EQ(read("18446744073709551616", "1", " "), "refused");
  for (size_t length = 0; length <= largest.size(); ++length) {
    for (const char* end : {"", "0", "9", "/", ":", ".5", "\xb1", "00000"}) {
      const std::string word = largest.substr(0, length) + end;
      EXPECT_EQ(read(word, "1", " "), read(word, "1", "\t")) << word;
      EXPECT_EQ(read("1", word, " "), read("1", word, "\t")) << word;
    }
  }
}

TEST(Multislot, EmptySlotsAndLastValuesReadTheSameBetweenSpacesAsBetweenTabs) {
  const FormatOptions format{
      .format = Format::kMultislot,
      .label = "y",
      .ignore = {"note"},
      .slots = {{"a"}, {"y"}, {"x", true}, {"pair", true, 2}, {"note"}, {"b"}, {"c"}}};
  const auto read = [&](const std::string& line, std::string_view gap) {
    const absl::StatusOr<Lines> lines = Read(absl::StrReplaceAll(line, {{" ", gap}}), format);
    return lines.ok() ? lines->at(0) : "refused";
  };
  EXPECT_EQ(read("0 1 1 0 0 0 0 1 7", " "), "1*1 nan nan nan [] [] [7:1]");
  EXPECT_EQ(read("0 0 0 0 0 0 0", " "), "refused");
  const std::string too_large = "184467440737095516160";
  for (size_t length = 0; length <= too_large.size(); ++length) {
    for (const char* start : {"0 1 1 0 0 0 0 1 ", "0 1 1 00 0 0 01 5 1 ", "0 1 1 0x 0 0 0 1 "}) {
      for (const char* end : {"", " ", "x", " 0"}) {
        const std::string line = start + too_large.substr(0, length) + end;
        EXPECT_EQ(read(line, " "), read(line, "\t")) << line;
      }
    }
  }
}

TEST(Multislot, ErrorsNameTheLineAndSlot) {
  for (const auto& [line, message] :
       {std::pair{"3 1 2", "slot \"item\": it declares 3 values, but the line ends after 2"},
        {"99999999999 1", "slot \"item\""},
        {"1 -5", "slot \"item\": \"-5\""},
        {"0 0", "slot \"click\""},
        {"0 1 1 1 0.5", "slot \"size\": it declares 1 value, but its width is 2"},
        {"0 1 1 0 0", "slot \"user\": the line ends"},
        {"0 1 1 0 0 0 7", "after the last slot"}}) {
    EXPECT_TRUE(FailsWith(Read(absl::StrCat("0 1 1 0 0 0\n", line, "\n"), kMultislot),
                          "data:2: ", message));
  }
}

}  // namespace
}  // namespace parashard
