#include "converters/conversion.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "converters/cells.h"
#include "converters/product.h"
#include "converters/values.h"
#include "core/text.h"
#include "engine/cases/binding.h"
#include "formats/cases/csv.h"
#include "formats/files/file.h"

namespace opgate::converters {
namespace {

// One cause gives one line, however many cases it touches.
class Messages {
 public:
  void add(const std::string& place, const std::string& text) {
    const auto [found, is_new] = places_.try_emplace(text, messages_.size());
    if (is_new) messages_.push_back({place + ": " + text});
    ++messages_[found->second].count;
  }

  std::vector<std::string> lines() const {
    std::vector<std::string> lines;
    lines.reserve(messages_.size());
    for (const auto& [line, count] : messages_)
      lines.push_back(count == 1 ? line : fmt::format("{} [and {} more like it]", line, count - 1));
    return lines;
  }

 private:
  struct Message {
    std::string line;
    int count = 0;
  };

  std::vector<Message> messages_;
  std::map<std::string, std::size_t> places_;
};

// One combination, on its way to a row for each path.
struct Candidate {
  ParamPoint point;
  std::string settings;  // "nk=2, nv=3"
  std::string label;
  std::map<Api, CaseRow> rows;
  std::vector<std::string> remarks;
  std::string defect;
  bool is_enabled = true;
};

// A name goes into comma-separated flags, shell commands and folder names.
std::string plain_name(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::string name;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (name.size() >= kLongest && (code & 0xC0) != 0x80) break;
    const bool is_inner = letter == '.' || letter == '-';
    if (code >= 0x80 || std::isalnum(code) != 0 || (is_inner && !name.empty())) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name;
}

class Converter {
 public:
  explicit Converter(const Options& options)
      : options_(options), registry_{*options.spec}, keys_(*options.spec) {
    // The framework path comes first, since its messages use the names that param sets do.
    for (const Api api : {Api::torch, Api::aclnn}) {
      if (!options.spec->signature(api).api_name.empty()) paths_.push_back(api);
    }
  }

  Conversion convert(const ParamSet& set) {
    std::vector<Product> products;
    products.reserve(set.entries.size());
    for (const Entry& entry : set.entries) products.emplace_back(entry, keys_, options_, seen_);
    check_size(set, products);
    for (std::size_t i = 0; i < products.size(); ++i) add_entry(set.entries[i], products[i]);
    for (const auto& [key, ours] : options_.renamed) note_if_unseen("--map", key);
    for (const std::string& key : options_.ignored) note_if_unseen("--ignore", key);
    result_.notes = notes_.lines();
    result_.errors = errors_.lines();
    return std::move(result_);
  }

 private:
  std::string place_of(const Entry& entry) const {
    return fmt::format("{}: {}", options_.input.string(), entry.place);
  }

  void note_if_unseen(const char* flag, const std::string& key) {
    if (!seen_.contains(key))
      notes_.add(options_.input.string(),
                 fmt::format("no entry has '{}', which {} names", key, flag));
  }

  void check_size(const ParamSet& set, const std::vector<Product>& products) const {
    double cases = 0;
    double bytes = 0;
    for (std::size_t i = 0; i < products.size(); ++i) {
      cases += static_cast<double>(products[i].size());
      bytes += products[i].bytes();
      if (cases > static_cast<double>(kMaxCases)) {
        throw UsageError("{}: this makes {:.0f} cases; the limit is {}", place_of(set.entries[i]),
                         cases, kMaxCases);
      }
      if (bytes > static_cast<double>(kMaxFileBytes)) {
        throw UsageError("{}: this makes a case file of over {} MiB, which is the limit",
                         place_of(set.entries[i]), kMaxFileBytes >> 20);
      }
    }
  }

  void add_entry(const Entry& entry, const Product& product) {
    for (const std::string& defect : product.defects()) errors_.add(place_of(entry), defect);
    for (int64_t index = 0; product.defects().empty() && index < product.size(); ++index) {
      Candidate candidate = choose(product, index);
      if (candidate.defect.empty()) describe_call(candidate);
      if (!candidate.rows.empty()) candidate.defect = defect_of(candidate.rows);
      apply_marks(entry, candidate);
      if (!candidate.defect.empty() && !excuse(entry, candidate)) continue;
      name_rows(entry, product.size() > 1 ? fmt::format("_{}", index) : "", candidate);
      keep(candidate);
    }
  }

  static Candidate choose(const Product& product, int64_t index) {
    Candidate candidate;
    std::vector<std::string_view> settings;
    auto factor = product.factors().begin();
    for (const Choice* choice : product.at(index)) {
      const Key& key = *factor++->key;
      if (candidate.defect.empty()) candidate.defect = choice->defect;
      if (!choice->value) continue;
      candidate.point.values[key.name] = *choice->value;
      if (key.name != "remark") settings.emplace_back(choice->setting);
    }
    // A bad value is named by its own message.
    if (candidate.defect.empty()) candidate.settings = fmt::to_string(fmt::join(settings, ", "));
    candidate.is_enabled = candidate.point.get<bool>("is_enabled").value_or(true);
    if (const auto remark = candidate.point.get<std::string>("remark"))
      candidate.remarks.push_back(*remark);
    return candidate;
  }

  void describe_call(Candidate& candidate) {
    const OpSpec& spec = *options_.spec;
    try {
      if (spec.param_set != nullptr && spec.param_set->complete)
        candidate.label = spec.param_set->complete(candidate.point);
      const CallCells cells(spec, keys_, candidate.point);
      for (const Api api : paths_) candidate.rows[api] = cells.row(api);
      for (const std::string& remark : cells.remarks()) {
        candidate.remarks.push_back(remark);
        notes_.add(options_.input.string(), remark);
      }
    } catch (const InvalidCase& error) {
      candidate.rows.clear();
      candidate.defect = error.what();
    }
    for (const Key& key : keys_.all()) {
      const auto cell = key.is_column ? candidate.point.get<std::string>(key.name) : std::nullopt;
      if (!cell || cell->empty()) continue;
      for (auto& [api, row] : candidate.rows) row.cells[key.name] = *cell;
    }
  }

  // What a runner would say of the rows. Empty if it takes them.
  std::string defect_of(const std::map<Api, CaseRow>& rows) const {
    try {
      for (const Api api : paths_) {
        // Either way of filling is legal where the other is, and this one is quicker.
        CaseSettings settings{.api = api, .index_fill = IndexFill::sequential};
        settings.byte_limit = options_.byte_limit.value_or(settings.byte_limit);
        bind_case(parse_case(rows.at(api), api, registry_), registry_, settings);
      }
      return "";
    } catch (const InvalidCase& error) {
      return error.what();
    }
  }

  // A case that is known to fail is disabled. One that fails because it is illegal can be judged:
  // the call must be refused.
  void apply_marks(const Entry& entry, Candidate& candidate) {
    for (const Mark& mark : entry.marks) {
      std::string remark = mark.name + (mark.applies ? "" : " (condition not met)");
      if (!mark.reason.empty()) remark += ": " + mark.reason;
      candidate.remarks.push_back(remark);
      if (!mark.applies) continue;
      if (mark.name == "xfail" && make_negative(candidate)) {
        notes_.add(place_of(entry), "illegal, so it must be refused; " + remark);
      } else {
        candidate.is_enabled = false;
        notes_.add(place_of(entry), "disabled by " + remark);
      }
    }
  }

  bool make_negative(Candidate& candidate) const {
    if (candidate.defect.empty() || candidate.rows.empty()) return false;
    std::map<Api, CaseRow> rows = candidate.rows;
    for (auto& [api, row] : rows) row.cells.emplace("expected_status", "error");
    if (!defect_of(rows).empty()) return false;
    candidate.rows = std::move(rows);
    candidate.remarks.push_back("must be refused: " + std::exchange(candidate.defect, ""));
    return true;
  }

  // Whether an illegal combination stays, as a disabled row.
  bool excuse(const Entry& entry, Candidate& candidate) {
    std::string place = place_of(entry);
    if (!candidate.settings.empty()) place += fmt::format(" ({})", candidate.settings);
    if (candidate.is_enabled && !options_.disable_illegal) {
      errors_.add(place, candidate.defect);
      return false;
    }
    if (candidate.is_enabled) notes_.add(place, "disabled, since " + candidate.defect);
    candidate.is_enabled = false;
    candidate.remarks.push_back("illegal: " + candidate.defect);
    return true;
  }

  // As TTK users know them, the C path's names have a prefix, unless the file gives a name.
  void name_rows(const Entry& entry, const std::string& suffix, Candidate& candidate) {
    const auto given = candidate.point.get<std::string>("testcase_name");
    std::string stem = plain_name(given.value_or(entry.id));
    if (given && stem != *given)
      notes_.add(place_of(entry), fmt::format("'{}' is written as '{}'", excerpt(*given), stem));
    stem = stem.empty() ? plain_name(fmt::format("rdv_{}_{}", result_.cases, candidate.label))
                        : stem + suffix;
    for (const Api api : paths_) {
      const std::string wanted = (api == Api::aclnn && !given ? "aclnn_" : "") + stem;
      std::string name = wanted;
      int& uses = names_[api][wanted];
      while (uses++ > 0) {
        name = fmt::format("{}_{}", wanted, uses);
        if (names_[api].try_emplace(name, 1).second) break;
      }
      if (given && name != wanted && api == paths_.front()) {
        errors_.add(place_of(entry),
                    fmt::format("testcase_name is '{}', as in an earlier case", wanted));
      }
      candidate.rows[api].cells["testcase_name"] = name;
    }
  }

  void keep(Candidate& candidate) {
    ++result_.cases;
    if (!candidate.is_enabled) ++result_.disabled;
    std::string remark = inert(fmt::to_string(fmt::join(candidate.remarks, "; ")));
    // One line for each case keeps a diff, and the line in a message, readable.
    std::ranges::replace_if(
        remark, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
    if (candidate.point.get<bool>("aclnn_only").value_or(false)) candidate.rows.erase(Api::torch);
    for (auto& [api, row] : candidate.rows) {
      row.cells.emplace("api_name", options_.spec->signature(api).api_name);
      if (!remark.empty()) row.cells["remark"] = remark;
      if (!candidate.is_enabled) row.cells["is_enabled"] = "False";
      result_.rows[api].push_back(std::move(row));
    }
  }

  const Options& options_;
  Registry registry_;
  Keys keys_;
  std::vector<Api> paths_;
  std::set<std::string> seen_;
  std::map<Api, std::map<std::string, int>> names_;  // how often each was asked for
  Messages notes_;
  Messages errors_;
  Conversion result_;
};

}  // namespace

Conversion convert(const ParamSet& set, const Options& options) {
  return Converter(options).convert(set);
}

}  // namespace opgate::converters
