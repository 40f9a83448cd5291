// An entry as the product of each key's alternatives.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "converters/keys.h"
#include "converters/options.h"
#include "converters/param_set.h"

namespace opgate::converters {

struct Choice {
  std::string setting;  // "nk=4", as the file has it
  std::optional<ParamValue> value;
  std::string defect;  // why it is no value of its key
};

struct Factor {
  const Key* key;
  std::string written;  // the file's name for the key
  std::vector<Choice> choices;
};

class Product {
 public:
  // Adds each key that it meets to `seen`.
  Product(const Entry& entry, const Keys& keys, const Options& options,
          std::set<std::string>& seen);

  // What is wrong with the entry as a whole.
  const std::vector<std::string>& defects() const { return defects_; }
  const std::vector<Factor>& factors() const { return factors_; }
  // Saturates.
  int64_t size() const;
  // About what its values take in the rows of a file.
  double bytes() const;
  // A choice for each factor. The last factor varies fastest, as in itertools.product.
  std::vector<const Choice*> at(int64_t index) const;

 private:
  void add_dict(const Literal::Dict& dict, bool holds_arguments);
  void add(const Key& key, const std::string& written, const Literal& literal, bool is_one_value);
  const Factor* factor_of(const Key& key) const;
  Dims counts() const;

  const Keys& keys_;
  const Options& options_;
  std::set<std::string>& seen_;
  std::vector<Factor> factors_;
  std::vector<std::string> defects_;
};

}  // namespace opgate::converters
