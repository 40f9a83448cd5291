#include "formats/cases/columns.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/text.h"
#include "formats/cases/literal_parser.h"

namespace opgate {
namespace {

constexpr const char* kAmbiguous = "CASE_FIELD_AMBIGUOUS";

const std::string* repeated_key_in(const Literal& literal) {
  const auto* dict = literal.dict();
  if (dict != nullptr && !dict->repeated_keys.empty()) return &dict->repeated_keys.front();
  if (dict == nullptr && literal.tuple() == nullptr) return nullptr;
  for (const Literal& item : dict != nullptr ? dict->values : *literal.tuple()) {
    if (const std::string* key = repeated_key_in(item)) return key;
  }
  return nullptr;
}

bool is_one_entry(const Literal& literal, Column::Entry entry) {
  if (literal.tuple() == nullptr) return true;
  return entry == Column::Entry::tuple && std::ranges::none_of(*literal.tuple(), &Literal::tuple);
}

}  // namespace

std::string_view read_word(const CaseRow& row, std::string_view column) {
  using Quotes = std::pair<std::string_view, std::string_view>;
  const std::string_view word = row.cell(column);
  for (const auto& [open, close] :
       {Quotes("'", "'"), Quotes("\"", "\""), Quotes("‘", "’"), Quotes("“", "”")}) {
    if (word.size() > 2 * open.size() && word.starts_with(open) && word.ends_with(close))
      return word.substr(open.size(), word.size() - 2 * open.size());
  }
  return word == "None" || word == "NONE" || word == "()" ? "" : word;
}

std::vector<std::string> words_in(std::string_view cell) {
  std::vector<std::string> words(1);
  for (const char letter : cell) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-' ||
        letter == '.') {
      words.back() += letter;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

Column::Column(const CaseRow& row, std::string_view name) : name_(name) {
  if (row.cell(name).empty()) return;
  try {
    literal_ = parse_literal(row.cell(name));
  } catch (const SyntaxError& error) {
    throw InvalidCase("CASE_SYNTAX_ERROR", "{}: {}", name, error.what());
  }
  if (const std::string* key = repeated_key_in(literal_))
    throw InvalidCase(kAmbiguous, "{} has the key '{}' twice; keep one", name, excerpt(*key));
}

Literal::Tuple Column::entries(Entry entry) const {
  const auto* tuple = literal_.tuple();
  if (literal_.is_none() || (tuple != nullptr && tuple->empty())) return {};
  if (tuple != nullptr && std::ranges::all_of(*tuple, &Literal::is_none)) return {Literal()};
  return is_one_entry(literal_, entry) ? Literal::Tuple{literal_} : *tuple;
}

PerSlot<Literal> Column::groups(Entry entry) const {
  PerSlot<Literal> groups;
  for (Literal& each : entries(entry)) {
    if (is_one_entry(each, entry)) {
      groups.emplace_back().push_back(std::move(each));
    } else {
      groups.push_back(*each.tuple());
    }
  }
  return groups;
}

Literal::Tuple Column::expand(const std::vector<std::size_t>& members_per_slot, Entry entry,
                              Padding padding) const {
  return share_out(name_, groups(entry), members_per_slot, padding == Padding::with_none);
}

Dims Column::dims(const Literal& entry) const {
  Dims dims;
  dims.reserve(entry.items().size());
  for (const Literal& item : entry.items()) {
    const int64_t dim = item.integer().value_or(-1);
    if ((item.integer() == -1 || dim == -2) && name_ == "tensor_view_shapes")
      refuse(entry, "a shape that is known only on the device is not supported",
             "DYN_SHAPE_UNSUPPORTED");
    if (dim < 0) refuse(entry, "it must hold integers that are not negative");
    dims.push_back(dim);
  }
  if (dims.size() > kMaxCaseRank)
    refuse(entry, fmt::format("the rank must not exceed {}", kMaxCaseRank));
  return dims;
}

void Column::refuse(const Literal& entry, std::string_view rule, const char* word) const {
  throw InvalidCase(word, "{} holds {}; {}", name_, excerpt(repr(entry)), rule);
}

}  // namespace opgate
