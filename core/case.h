// One call to test, as a value. No operator is known yet, and no data is drawn.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/generator.h"
#include "core/literal.h"
#include "core/procedure.h"
#include "core/tolerance.h"

namespace opgate {

inline constexpr std::size_t kMaxCaseRank = 16;

struct CaseTensor {
  DType dtype = DType::float32;
  Layout layout;
  std::optional<ValueRange> range;  // else the operator's
  std::string format = "ND";
  SourcePtr data;  // of the view, in place of what would be drawn
  // The path holds its data: 0 for that which the caller gave, and other numbers for variants.
  std::optional<int> given;
};

// The tensors of one parameter, in the order of the signature. An absent optional has no members.
struct Slot {
  std::vector<CaseTensor> members;
  bool is_list = false;
};

inline Slot dense_slot(DType dtype, const Dims& shape) { return {{{dtype, Layout::dense(shape)}}}; }

struct CaseScalar {
  DType dtype = DType::float32;
  std::optional<ValueRange> range;
};

// Likewise for the scalars of the C path.
struct ScalarSlot {
  std::vector<CaseScalar> members;
  bool is_list = false;
};

// Another implementation of a case's operator.
struct Provider {
  std::string name;
  std::string path;  // of a Python callable
};

// A case's name, with its provider's if there is one.
std::string title_of(const std::string& name, const Provider& provider);

// A group of entries for each slot, with an entry for each member. A lone one serves all.
template <class Entry>
using PerSlot = std::vector<std::vector<Entry>>;

struct RelativeTolerance {
  std::optional<double> rtol, miss_fraction;
};

struct StoredFile {
  std::string path;
  std::vector<DType> dtypes;  // that it may have
};

// The files that give a case its data. Only a TensorStore opens them.
struct StoredData {
  std::map<std::string, StoredFile> inputs;  // by the name of the tensor
  std::vector<StoredFile> scalars;
  std::map<std::size_t, StoredFile> goldens;  // by the place among the outputs
  std::set<std::size_t> exempt;               // likewise; their goldens are marked as none
  std::string bounds;                         // the file of Bounds, if there is one

  std::vector<std::string> paths() const;
  bool empty() const { return inputs.empty() && scalars.empty() && goldens.empty(); }
};

// A probe's name is its case's, this mark, and a label.
inline constexpr char kProbeMark = '@';

struct Case {
  std::string name;
  std::string api_name;
  std::vector<Slot> slots;
  // By the name of a parameter, on this path or on all. One for a tensor spells out its data.
  std::vector<std::pair<std::string, Literal>> attributes;
  std::vector<ScalarSlot> scalars;
  Dims output_slots;
  Dims in_place_indexes;  // of slots on the C path, and else of arguments

  int expected_status = 0;  // not 0 for a call that must be refused
  Procedure procedure = Procedure::plain;

  bool has_golden = true;
  std::string golden_api;      // empty for the usual golden
  NamedValues golden_options;  // those that it has in brackets, as a contract takes them
  std::optional<ComputeType> compute;
  std::string accumulate;  // one of kAccumulatorNames, or empty
  // Their slots are the outputs.
  PerSlot<RelativeTolerance> relative_tolerances;
  PerSlot<std::optional<double>> absolute_tolerances;

  std::string own_data_key;  // unless it is the name
  StoredData stored;
  std::string dump_name;  // likewise
  Provider provider;
  std::string place;  // where it comes from, for messages

  // Of a learnt probe: the encoded learning::Model, and its label without the sizes.
  std::shared_ptr<const Message> learnt;
  std::string patterns;

  // With the seed, this decides what is drawn.
  const std::string& data_key() const { return own_data_key.empty() ? name : own_data_key; }
  // Made from another case, or copied from what was.
  bool is_probe() const { return name.starts_with(data_key() + kProbeMark); }
  bool is_dense() const;
  // Null if it has none of that name.
  const Literal* attribute(std::string_view attribute_name) const;
};

// The shapes, dtypes, layouts and ranges of all its tensors, by TTK's names for them.
NamedValues tensor_facts(const Case& test);
Literal range_literal(const std::optional<ValueRange>& range);

// Nothing for a name that ACL does not have. Letter case does not count.
std::optional<int> find_acl_format(std::string_view name);
std::string_view format_name(int acl_format);

// One entry for each member of each slot, flattened. Slots past the last group get an empty entry
// where that is allowed. Throws InvalidCase, which has `name`.
template <class Entry>
std::vector<Entry> share_out(std::string_view name, PerSlot<Entry> groups,
                             const std::vector<std::size_t>& members_per_slot, bool may_be_short) {
  constexpr const char* kWord = "CASE_FIELD_AMBIGUOUS";
  const std::size_t slots = members_per_slot.size();
  if (groups.size() == 1 && slots > 1) {
    if (groups.front().size() > 1)
      throw InvalidCase(kWord, "{} holds a group of {}; one group cannot stand for all {} slots",
                        name, groups.front().size(), slots);
    groups.resize(slots, std::vector(groups.front()));
  }
  if (groups.size() > slots || (!groups.empty() && groups.size() < slots && !may_be_short))
    throw InvalidCase(kWord, "{} has {} entries; it must have 1 or {}", name, groups.size(), slots);
  groups.resize(slots, std::vector<Entry>(1));
  std::vector<Entry> entries;
  entries.reserve(slots);
  for (std::size_t slot = 0; slot < slots; ++slot) {
    std::vector<Entry>& group = groups[slot];
    const std::size_t members = members_per_slot[slot];
    if (group.size() == 1 && members > 1) group.resize(members, Entry(group.front()));
    if (group.size() != members)
      throw InvalidCase(kWord, "{} holds a group of {}; slot {} needs 1 or {} members", name,
                        group.size(), slot, members);
    for (Entry& entry : group) entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace opgate
