#include "formats/tensors/pickle.h"

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <utility>

#include "formats/cases/literal_parser.h"

namespace opgate {
namespace {

class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : rest_(bytes) {}

  Pickle run() {
    for (uint64_t code = number(1); code != '.'; code = number(1)) {
      if (!read_value(code) && !read_structure(code))
        throw SyntaxError(fmt::format("it holds more than a tensor (pickle code {:#04x})", code));
    }
    pickle_.root = pop(1).front();
    return std::move(pickle_);
  }

 private:
  using Kind = Pickle::Kind;

  [[noreturn]] static void fail() { throw SyntaxError("its pickle is damaged"); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail();
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  uint64_t number(uint64_t bytes) {
    uint64_t value = 0;
    if (bytes > sizeof value) fail();
    if (bytes > 0) std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  int64_t signed_number(uint64_t bytes) {
    const uint64_t value = number(bytes);
    return bytes == 0 ? 0 : static_cast<int64_t>(value << (64 - 8 * bytes)) >> (64 - 8 * bytes);
  }

  bool push(Pickle::Value value) {
    stack_.push_back(pickle_.values.size());
    pickle_.values.push_back(std::move(value));
    return true;
  }

  std::vector<std::size_t> pop(std::size_t count) {
    if (count > stack_.size()) fail();
    std::vector<std::size_t> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  bool read_value(uint64_t code) {
    switch (code) {
      case 'K':
      case 'M':
        return push(
            {.kind = Kind::integer, .integer = static_cast<int64_t>(number(code == 'K' ? 1 : 2))});
      case 'J':
      case 0x8A:
        return push({.kind = Kind::integer, .integer = signed_number(code == 'J' ? 4 : number(1))});
      case 'X':
        return push({.kind = Kind::text, .text = take(number(4))});
      case 'c': {
        const std::string_view name = take(rest_.find('\n', rest_.find('\n') + 1));
        take(1);
        return push({.kind = Kind::global, .text = name});
      }
      case 'N':   // None
      case 0x88:  // True
      case 0x89:  // False
        return push({});
      default:
        return false;
    }
  }

  bool read_structure(uint64_t code) {
    switch (code) {
      case 0x80:  // the protocol
        take(1);
        return true;
      case '(':
        marks_.push_back(stack_.size());
        return true;
      case 't': {
        if (marks_.empty()) fail();
        const std::size_t count = stack_.size() - marks_.back();
        marks_.pop_back();
        return push({.kind = Kind::tuple, .items = pop(count)});
      }
      case ')':
      case 0x85:
      case 0x86:
      case 0x87:
        return push({.kind = Kind::tuple, .items = pop(code == ')' ? 0 : code - 0x84)});
      case 'R':
        return push({.kind = Kind::call, .items = pop(2)});
      case 'Q':
        return push({.kind = Kind::persistent, .items = pop(1)});
      case 'q':
      case 'r':
        if (stack_.empty()) fail();
        memo_[number(code == 'q' ? 1 : 4)] = stack_.back();
        return true;
      case 'h':
      case 'j': {
        const auto found = memo_.find(number(code == 'h' ? 1 : 4));
        if (found == memo_.end()) fail();
        stack_.push_back(found->second);
        return true;
      }
      default:
        return false;
    }
  }

  std::string_view rest_;
  Pickle pickle_;
  std::vector<std::size_t> stack_;
  std::vector<std::size_t> marks_;
  std::map<uint64_t, std::size_t> memo_;
};

}  // namespace

Pickle parse_pickle(std::string_view bytes) { return Unpickler(bytes).run(); }

}  // namespace opgate
