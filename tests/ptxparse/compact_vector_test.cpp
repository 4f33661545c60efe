// CompactVector as a value, and as a stand-in for std::vector.
#include "ptxparse/compact_vector.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "ptxparse/builder.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxparse {
namespace {

using Strings = std::vector<std::string>;
using Compact = CompactVector<std::string>;

// The target for the parser's memory leaves no room for more.
static_assert(sizeof(Operand) <= 64 && sizeof(Statement) <= 128);

TEST(CompactVector, ConvertsToAndFromAVector) {
  Compact list = Strings{"a", "b"};
  Strings copy = list;
  Strings& reference = list;
  reference.emplace_back("c");
  EXPECT_EQ(copy, (Strings{"a", "b"}));
  copy = list;
  EXPECT_EQ(copy, (Strings{"a", "b", "c"}));
  const std::span<const std::string> span = list;
  EXPECT_EQ(span.back(), "c");
  EXPECT_EQ(*list.rbegin(), "c");
  list = {"d"};
  EXPECT_EQ(list, Strings{"d"});
  EXPECT_NE(list, Compact{"e"});
}

TEST(CompactVector, IsEmptyInOneWay) {
  Compact list;
  EXPECT_EQ(list.begin(), list.end());
  EXPECT_THROW(std::as_const(list).at(0), std::out_of_range);
  list.insert(list.begin(), "b");
  list.insert(list.begin(), {"a"});
  EXPECT_EQ(list, (Strings{"a", "b"}));
  list.erase(list.begin(), list.end());
  EXPECT_TRUE(list.empty());
  EXPECT_EQ(list, Compact());
}

TEST(CompactVector, ChangesToASharedOneReachNoOther) {
  const Compact original = Compact::shared({"a", "b"});
  std::vector<Compact> copies(6, original);
  EXPECT_EQ(std::as_const(copies[0]).data(), original.data());
  copies[0][0] = "x";
  copies[1].insert(copies[1].cbegin() + 1, "x");
  copies[2].erase(copies[2].cbegin());
  std::ranges::reverse(copies[3]);
  static_cast<Strings&>(copies[4]).pop_back();
  copies[5].clear();
  EXPECT_EQ(copies,
            (std::vector<Compact>{{"x", "b"}, {"a", "x", "b"}, {"b"}, {"b", "a"}, {"a"}, {}}));
  EXPECT_EQ(original, (Strings{"a", "b"}));
}

TEST(CompactVector, ReferencesOutlastSharingAndReachNoCopy) {
  Compact list = Compact::shared({"a"});
  const std::string& before = std::as_const(list).front();
  std::string& after = list.front();
  const Compact copy = list;
  after = "b";
  EXPECT_EQ(before, "a");
  EXPECT_EQ(copy, Strings{"a"});
  EXPECT_EQ(list, Strings{"b"});
}

TEST(CompactVector, ThreadsMayCopyAndChangeWhatIsShared) {
  const Compact original = Compact::shared({"a"});
  const auto work = [&] {
    for (int i = 0; i < 1000; ++i) {
      Compact copy = original;
      copy.emplace_back("b");
      ASSERT_EQ(copy, (Strings{"a", "b"}));
    }
  };
  const std::jthread other(work);
  work();
}

TEST(CompactVector, AnOperandMayBeReplacedByItsElement) {
  Operand operand = vector_of({vector_of({name("a"), name("b")})});
  operand = operand.elements[0];
  EXPECT_EQ(print(operand), "{a, b}");
  operand = std::move(operand.elements[1]);
  EXPECT_EQ(print(operand), "b");
}

TEST(CompactVector, LikeInstructionsChangeSeparately) {
  std::vector<Statement> code = parse_statements("ld.const.u32 a, [p];\nld.const.u32 b, [q];");
  std::get<Instruction>(code[0]).modifiers[0] = "global";
  EXPECT_EQ(print(code[0]), "ld.global.u32 a, [p];");
  EXPECT_EQ(print(code[1]), "ld.const.u32 b, [q];");
}

}  // namespace
}  // namespace ptxparse
