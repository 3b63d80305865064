#include "ir/text.h"

#include "ir/function.h"
#include "tests/support/errors.h"

namespace graphrun::ir {
namespace {

using graphrun::test::fails_with;

TEST(Text, ReadsBackWhatItPrints) {
  const std::string text =
      "%0 = parameter index=0 : f32[1,4,2]\n"
      "%1 = constant [0.1,-0,inf,-3] : f32[2,2,1]\n"
      "%2 = conv %0, %1 strides=[2] dilations=[1] before=[1] after=[0] groups=2 : f32[1,2,2]\n"
      "%3 = attention %2, %2, %2 scale=0.125 : f32[1,2,2]\n"
      "%4 = reduce.max %3 axes=[1,2] : f32[1,1,1]\n"
      "%5 = constant [-9223372036854775808] : i64[]\n"
      "%6 = eq %5, %5 : bool[]\n"
      "%7 = check %6 message=\"not so\" : bool[]\n"
      "return %4, %5\n";
  EXPECT_EQ(to_text(parse_function(text)), text);
}

TEST(Text, AcceptsNamesAndComments) {
  EXPECT_EQ(
      to_text(parse_function("%x = parameter index=0 : i8[2]  // input\n%y = neg %x : i8[2]\nreturn %y")),
      "%0 = parameter index=0 : i8[2]\n%1 = neg %0 : i8[2]\nreturn %1\n");
}

TEST(Text, SaysWhatItExpected) {
  const std::pair<const char*, const char*> cases[] = {
      {"%x = frobnicate : f32[]", "a primitive"},
      {"%x = neg %y : f32[]", "a defined value"},
      {"%x = iota : f31[2]", "a dtype"},
      {"%x = iota colour=3 : i64[2]", "a setting"},
      {"%x = constant [1,2] : f32[3]", "cannot hold 2 elements"},
      {"%x = iota : i64[2", "a word"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, message, [input = text] { parse_function(input); }))
        << text;
}

TEST(Verify, NamesTheFaultyInstruction) {
  const auto refuses = [](const char* message, const std::function<void(Function&)>& damage) {
    Function function = parse_function("%0 = parameter index=0 : f32[2] %1 = exp %0 : f32[2] return %1");
    damage(function);
    return fails_with(ErrorKind::Internal, message, [&] { verify(function); });
  };
  EXPECT_TRUE(refuses("%1 (exp): it reads %1", [](Function& f) { f.instructions[1].operands = {1}; }));
  EXPECT_TRUE(
      refuses("marked f32[3] but gives f32[2]", [](Function& f) { f.instructions[1].type.shape = {3}; }));
  EXPECT_TRUE(refuses("cannot take 2 operands", [](Function& f) { f.instructions[1].operands = {0, 0}; }));
  EXPECT_TRUE(
      refuses("not is not defined", [](Function& f) { f.instructions[1].primitive = Primitive::Not; }));
  EXPECT_TRUE(refuses("there is no parameter 0", [](Function& f) { f.parameters.clear(); }));
  EXPECT_TRUE(refuses("the result %2", [](Function& f) { f.results = {2}; }));
}

}  // namespace
}  // namespace graphrun::ir
