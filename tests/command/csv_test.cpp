#include "serialization/atomic_file.h"
#include "tests/command/fixture.h"

namespace graphrun::test {
namespace {

TEST_F(Command, ReadsAndWritesTables) {
  write_file("legs.CSV", "a;b\r\n1,5;2\r\n5;12\r\n");
  const Finished done = graphrun({triangles_, "--input", "legs=legs.CSV", "--save", "out.csv"});
  EXPECT_EQ(done.code, 0) << done.err;
  EXPECT_THAT(done.err, ::testing::HasSubstr("input 'legs': 2 rows of 2 columns"));
  EXPECT_EQ(contents_of("out.csv"), "hypotenuse,perimeter\n2.5,6\n13,30\n");

  write_file("labelled.csv", "3,4,1\n");
  expect_refusal({triangles_, "--input", "legs=labelled.csv"}, 2, "has 3 columns, but f32[?,2] takes 2");
}

TEST_F(Command, ARowOfATableIsOneFlattenedExample) {
  GraphBuilder g;
  const Var images = g.placeholder("images", DType::F32, Shape{kUnknownDim, 2, 2});
  g.output("y", reduce_sum(images, {1, 2}) * g.placeholder("weights", DType::F32, Shape{kUnknownDim}));
  save(g, "m.fb");
  write_file("images.csv", "1,2,3,4\n5,6,7,8\n");
  write_file("weights.csv", "weight\n1\n10\n");
  EXPECT_EQ(graphrun({"m.fb", "--input", "images=images.csv", "--input", "weights=weights.csv"}).out,
            "y: f32[2] [10, 260]\n");
}

TEST_F(Command, AnInnerValueMayBeGivenAsALiteral) {
  EXPECT_EQ(graphrun({triangles_, "--input", "legs=[[3,4]]", "--input", "hypotenuse=[100]", "--output",
                      "perimeter"})
                .out,
            "perimeter: f32[1] [107]\n");
}

}  // namespace
}  // namespace graphrun::test
