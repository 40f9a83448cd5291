// How a cell's entries are shared out over a case's tensors.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/case.h"
#include "formats/cases/case_file.h"
#include "formats/cases/literal_parser.h"

namespace opgate {

// A cell that holds one word, with or without quotes. Empty for None.
std::string_view read_word(const CaseRow& row, std::string_view column);

// The words of a cell that may be a tuple, or may lack its brackets and quotes.
std::vector<std::string> words_in(std::string_view cell);

// A parsed cell. Its methods throw InvalidCase, naming the column.
class Column {
 public:
  // One entry is a single value, such as a dtype, or a flat tuple, such as a shape.
  enum class Entry : std::uint8_t { value, tuple };
  enum class Padding : std::uint8_t { refused, with_none };

  Column(const CaseRow& row, std::string_view name);

  const Literal& literal() const { return literal_; }
  // A lone entry stands for a tuple of one. An empty cell has none.
  Literal::Tuple entries(Entry entry) const;
  // Each of those as a group, of one entry or of one for each member of a list.
  PerSlot<Literal> groups(Entry entry) const;
  // One entry for each member of each slot, flattened. An empty cell gives None throughout.
  Literal::Tuple expand(const std::vector<std::size_t>& members_per_slot, Entry entry,
                        Padding padding) const;

  // A tuple of integers that are not negative.
  Dims dims(const Literal& entry) const;
  [[noreturn]] void refuse(const Literal& entry, std::string_view rule,
                           const char* word = "TENSOR_PARAM_INVALID") const;

 private:
  std::string_view name_;
  Literal literal_;
};

}  // namespace opgate
