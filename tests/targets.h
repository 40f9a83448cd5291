// Runs a suite on each target of the library that the program links.
#pragma once

#include <gtest/gtest.h>
#include <iterator>
#include <set>
#include <sstream>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "opgate_ext.h"

inline std::vector<std::string> library_targets() {
  std::vector<std::string> names;
  while (const char* name = opgateGetTargetName(names.size(), nullptr)) names.emplace_back(name);
  return names;
}

// All are chosen unless OPGATE_TEST_TARGETS says otherwise.
inline std::set<std::string> chosen_targets() {
  const char* setting = std::getenv("OPGATE_TEST_TARGETS");
  std::string list = setting != nullptr && *setting != '\0' ? setting : "all";
  for (char& letter : list)
    letter = letter == ';' || letter == ',' ? ' ' : static_cast<char>(std::tolower(letter));
  std::istringstream words(list);
  return {std::istream_iterator<std::string>(words), {}};
}

inline bool targets_are_required() {
  const char* setting = std::getenv("OPGATE_REQUIRE_TARGETS");
  return setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
}

// A subclass's SetUp and TearDown must do nothing unless is_running().
class OnTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::set<std::string> chosen = chosen_targets();
    for (const std::string& name : chosen) {
      ASSERT_TRUE(name == "all" || name == "cpu" || name == "cuda" || name == "cuda-sim" ||
                  name.starts_with("cpu-"))
          << "OPGATE_TEST_TARGETS holds " << name;
    }
    if (!chosen.contains("all") && !chosen.contains(GetParam()))
      GTEST_SKIP() << "OPGATE_TEST_TARGETS leaves it out";
    const int status = opgateSetBackend(GetParam().c_str());
    if (status == ACL_ERROR_RT_FEATURE_NOT_SUPPORT && !targets_are_required())
      GTEST_SKIP() << aclGetRecentErrMsg();
    ASSERT_EQ(status, 0) << aclGetRecentErrMsg();
    is_running_ = true;
  }

  bool is_running() const { return is_running_; }
  static bool is_gpu() { return GetParam() == "cuda"; }

 private:
  bool is_running_ = false;
};

inline std::string target_suffix(const testing::TestParamInfo<std::string>& each) {
  std::string name = each.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

#define OPGATE_ON_EACH_TARGET(Suite) \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(library_targets()), target_suffix)
