// Delta-rule cases for tests, made as a case file's rows are.
#pragma once

#include <map>
#include <string>

#include "engine/cases/binding.h"
#include "engine/run/path.h"
#include "formats/cases/case_file.h"
#include "targets.h"

namespace opgate {

struct DeltaRuleCase {
  int64_t sequences = 2, tokens = 5, blocks = 7;
  int64_t key_heads = 2, value_heads = 4, key_width = 19, value_width = 11;
  DType dtype = DType::bfloat16;
  DType state_dtype = DType::float32;
  bool gate = true, key_gate = true, accepted = true;
  std::string attributes;                     // entries of the dict; scaleValue has a default
  std::map<std::string, std::string> ranges;  // by parameter

  CaseRow row() const;
  BoundCase bind(const CaseSettings& settings = {}) const;
};

BoundCase bind_row(const CaseRow& row, const CaseSettings& settings = {});

class OnOurLibrary : public OnTarget {
 protected:
  void SetUp() override;
  void TearDown() override { path.reset(); }

  std::unique_ptr<Path> path;
};

// The library that this program links.
std::unique_ptr<Path> our_library(const std::string& target = "cpu");

// Leaves the path bound, with the results in it.
void launch_once(Path& path, const Call& call);

}  // namespace opgate
