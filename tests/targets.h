// Runs a suite on each target of the library that the program links.
#pragma once

#include <gtest/gtest.h>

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
inline bool is_chosen_target(const std::string& name) {
  const char* setting = std::getenv("OPGATE_TEST_TARGETS");
  std::string list = setting != nullptr && *setting != '\0' ? setting : "all";
  std::ranges::replace_if(list, [](char letter) { return letter == ';' || letter == ' '; }, ',');
  list = "," + list + ",";
  return list.find(",all,") != std::string::npos ||
         list.find("," + name + ",") != std::string::npos;
}

// A subclass's SetUp and TearDown must do nothing unless is_running().
class OnTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!is_chosen_target(GetParam())) GTEST_SKIP() << "OPGATE_TEST_TARGETS leaves it out";
    const int status = opgateSetBackend(GetParam().c_str());
    if (status == ACL_ERROR_RT_FEATURE_NOT_SUPPORT &&
        std::getenv("OPGATE_REQUIRE_TARGETS") == nullptr)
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
