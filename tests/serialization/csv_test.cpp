#include "serialization/csv.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <string>
#include <utility>

#include "tests/support/errors.h"

namespace graphrun::test {
namespace {

TEST(Csv, GivesTheSameNumbersHoweverTheyAreSaved) {
  for (const char* text : {
           "1.5,-2\n0.25,3000",
           "a,b\r\n1.5,-2\r\n0.25,3000\r\n",
           "\uFEFF1.5,-2\r0.25,3000\r",
           "\"a, \"\"raw\"\"\",\"b\nin mm\"\n\"1.5\",\"-2\"\n\"0.25\",\"3000\"\n",
           "Measurements; first try\n\na,b,\n 1.5 , -2 ,\n,,\n+.25,3e3,\n\n",
           "sep=;\n1,5;-2\n0,25;3000\n",
           "a\tb\n1.5\t-2\n0.25\t3000\n",
           "# a,b\n1.500000000000000000e+00,-2.0\n2.5e-01,3.0e+03\n",
           ",a,b\n0,1.5,-2\n1,0.25,3000\n",
           ",0,1\nfirst,1.5,-2\nsecond,0.25,3000\n",
       }) {
    EXPECT_EQ(parse_csv(text), Tensor::of<double>({2, 2}, {1.5, -2, 0.25, 3000})) << text;
  }
}

TEST(Csv, KeepsIntegersExactAndNanInTheFirstRow) {
  EXPECT_EQ(parse_csv("0,1\n9007199254740993,-3"), Tensor::of<int64_t>({2, 2}, {0, 1, 9007199254740993, -3}));
  EXPECT_TRUE(std::isnan(parse_csv("NaN\n1").at(0).as<double>()));
}

TEST(Csv, NamesWhatIsWrongOrAmbiguous) {
  for (const auto& [text, cause] : {
           std::pair{"\n\n", "it has no rows"},
           {"a,b\n", "it has no row of numbers"},
           {"size,kind\r\n1.5,setosa\r\n", "line 2, column 2 ('kind'): 'setosa' is not a plain number"},
           {"1.5,setosa\n2,virginica", "line 1, column 2: 'setosa'"},
           {"NA,NA\n1,2", "line 1, column 1: 'NA'"},
           {"1.5x\n2", "line 1, column 1: '1.5x'"},
           {"1,,3\n4,5,6", "line 1, column 2: ''"},
           {"1,2\n\n3\n", "line 3 has 1 cells, but line 1 has 2"},
           {"a,b\n1,5,2\n", "line 2 has 3 cells, but the header has 2"},
           {"a\n1,5\n2,5\n", "line 2 has 2 cells, but the header has 1"},
           {"1,\"2\n3,4", "line 1: a quotation mark is never closed"},
           {"1,234;5\n6;7", "'1,234' may have decimals or thousands"},
           {"1.234;5\n6;7", "'1.234' may have decimals or thousands"},
           {"\"1,234\",0.5", "'1,234' has a comma, and line 1, column 2: '0.5' a point"},
           {"0,1\n0.5,2", "line 1 may be data or the numbers of the columns"},
       }) {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, cause, [text = text] { parse_csv(text); })) << text;
  }
}

TEST(Csv, WritesTensorsSideBySide) {
  const Tensor scores = Tensor::of<float>({2, 1, 2}, {0.1F, 2, -3, 1e-20F});
  const std::string text =
      to_csv({{"p", scores}, {"a,b", Tensor::integers({7, 8})}, {"3", Tensor::integers({0, 1})}});
  EXPECT_EQ(text, "p[0],p[1],\"a,b\",output 3\n0.1,2,7,0\n-3,1e-20,8,1\n");
  EXPECT_EQ(parse_csv(to_csv({{"p", scores}})).cast(DType::F32), scores.reshaped({2, 2}));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "'p' has 2 rows and 'n' has 1",
                         [&] { to_csv({{"p", scores}, {"n", Tensor::integers({1})}}); }));
}

}  // namespace
}  // namespace graphrun::test
