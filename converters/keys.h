// The keys that an operator's param sets may hold.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/param_set.h"
#include "core/spec.h"

namespace opgate::converters {

struct Key {
  std::string name;
  std::string alias;  // the name that follows from the spec, where the operator has another
  ParamType type;
  bool is_column = false;  // its value is the cell of that name
};

class Keys {
 public:
  explicit Keys(const OpSpec& spec);

  const std::vector<Key>& all() const { return keys_; }
  // By either name, in any case. Null if there is none.
  const Key* find(std::string_view name) const;
  // The operator's name for a key that follows from the spec. Empty if there is no such key.
  const std::string& own_name(std::string_view name) const;
  // Ends a message about an unknown key.
  std::string advice(std::string_view unknown) const;

 private:
  void add(const std::string& name, ParamType type, bool is_column = false);
  void add_tensor(const Parameter& parameter);

  const ParamSetForm* form_;
  std::vector<Key> keys_;
  std::map<std::string, std::size_t> places_;  // by each name in lower case
};

// Its shape follows neither from named axes nor from another tensor.
bool has_free_shape(const Parameter& parameter);

}  // namespace opgate::converters
