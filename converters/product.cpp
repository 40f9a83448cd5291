#include "converters/product.h"

#include <algorithm>

#include "converters/values.h"
#include "core/text.h"

namespace opgate::converters {
namespace {

Choice make_choice(const Key& key, const std::string& written, const Literal& literal) {
  const std::string text = excerpt(repr(literal));
  Choice choice{.setting = fmt::format("{}={}", written, text)};
  try {
    choice.value = read_value(literal, key.type);
  } catch (const InvalidCase& error) {
    choice.defect = fmt::format("{} is {}; {}", written, text, error.what());
  }
  return choice;
}

}  // namespace

Product::Product(const Entry& entry, const Keys& keys, const Options& options,
                 std::set<std::string>& seen)
    : keys_(keys), options_(options), seen_(seen) {
  if (entry.values.dict() == nullptr) {
    defects_.push_back(fmt::format("it is {}; it must be a dict", excerpt(repr(entry.values))));
    return;
  }
  add_dict(*entry.values.dict(), entry.holds_arguments);
  for (const auto& [name, literal] : options.defaults) {
    const Key& key = *keys.find(name);
    if (factor_of(key) == nullptr) add(key, name, literal, false);
  }
}

void Product::add_dict(const Literal::Dict& dict, bool holds_arguments) {
  for (std::size_t i = 0; i < dict.keys.size(); ++i) {
    const std::string& written = dict.keys[i];
    const Literal& literal = dict.values[i];
    seen_.insert(written);
    if (options_.ignored.contains(written)) continue;
    if (holds_arguments && literal.dict() != nullptr) {
      add_dict(*literal.dict(), false);
      continue;
    }
    const auto renamed = options_.renamed.find(written);
    const Key* key = keys_.find(renamed != options_.renamed.end() ? renamed->second : written);
    if (key == nullptr) {
      defects_.push_back(
          fmt::format("'{}' is no key of {}{} (--map renames a key, --ignore drops it)",
                      excerpt(written), options_.spec->name, keys_.advice(written)));
    } else if (const Factor* earlier = factor_of(*key)) {
      defects_.push_back(
          fmt::format("'{}' and '{}' both give {}", earlier->written, written, key->name));
    } else {
      add(*key, written, literal, holds_arguments);
    }
  }
}

void Product::add(const Key& key, const std::string& written, const Literal& literal,
                  bool is_one_value) {
  Factor& factor = factors_.emplace_back(Factor{&key, written});
  try {
    for (const Literal& each :
         is_one_value ? Literal::Tuple{literal} : alternatives_in(literal, key))
      factor.choices.push_back(make_choice(key, written, each));
  } catch (const InvalidCase& error) {
    defects_.push_back(fmt::format("{} is []; {}", written, error.what()));
  }
}

const Factor* Product::factor_of(const Key& key) const {
  const auto found = std::ranges::find(factors_, &key, &Factor::key);
  return found != factors_.end() ? &*found : nullptr;
}

Dims Product::counts() const {
  Dims counts;
  for (const Factor& factor : factors_) counts.push_back(std::ssize(factor.choices));
  return counts;
}

int64_t Product::size() const { return element_count(counts()); }

double Product::bytes() const {
  double per_row = 0;
  for (const Factor& factor : factors_) {
    for (const Choice& choice : factor.choices) {
      if (choice.value && factor.key->type != ParamType::size) {
        per_row += static_cast<double>(cell_text(*choice.value).size()) /
                   static_cast<double>(factor.choices.size());
      }
    }
  }
  return per_row * static_cast<double>(size());
}

std::vector<const Choice*> Product::at(int64_t index) const {
  std::vector<const Choice*> choices;
  for (const int64_t place : coordinates(counts(), index))
    choices.push_back(&factors_[choices.size()].choices[place]);
  return choices;
}

}  // namespace opgate::converters
