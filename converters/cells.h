// From one combination of a param set to the cells that describe its call.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "converters/keys.h"
#include "formats/cases/case_cells.h"

namespace opgate::converters {

class CallCells {
 public:
  // The point has been completed. Throws InvalidCase.
  CallCells(const OpSpec& spec, const Keys& keys, const ParamPoint& point);

  // Those of the tensors and attributes, and api_name.
  CaseRow row(Api api) const;
  // Values that the point gives and the call does not use.
  const std::vector<std::string>& remarks() const { return remarks_; }

 private:
  template <class Value>
  std::optional<Value> get(const std::string& key) const {
    return point_.get<Value>(keys_.own_name(key));
  }
  bool is_present(const Parameter& parameter) const;
  std::vector<Dims> shapes_of(const Parameter& parameter);
  DType dtype_of(const Parameter& parameter) const;
  Layout layout_of(const Parameter& parameter, const Dims& shape) const;
  void add_tensors(const Parameter& parameter);
  void add_index_values(const Parameter& parameter);
  std::string api_name(Api api) const;

  const OpSpec& spec_;
  const Keys& keys_;
  const ParamPoint& point_;
  Variant form_;
  AxisSizes sizes_;  // of the tensors so far
  // Both by parameter.
  std::map<std::string, Slot> slots_;
  std::map<std::string, std::string> attributes_;
  std::vector<std::string> remarks_;
};

}  // namespace opgate::converters
