#include "converters/json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/text.h"
#include "formats/cases/literal_parser.h"

namespace opgate::converters {
namespace {

constexpr std::size_t kMaxNesting = 32;

// The events of nlohmann's SAX interface.
class Builder {
 public:
  bool null() { return add({}); }
  bool boolean(bool flag) { return add({flag}); }
  bool number_integer(int64_t number) { return add({number}); }
  bool number_unsigned(uint64_t number) {
    return number > INT64_MAX ? add({static_cast<double>(number)})
                              : add({static_cast<int64_t>(number)});
  }
  bool number_float(double number, const std::string& /*text*/) { return add({number}); }
  bool string(std::string& text) { return add({std::move(text)}); }
  static bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool start_array(std::size_t /*size*/) { return open({Literal::Tuple()}); }
  bool start_object(std::size_t /*size*/) { return open({Literal::Dict()}); }
  bool key(std::string& name) {
    if (!open_.back().keys.insert(name).second)
      throw SyntaxError(fmt::format("an object has the key '{}' twice", excerpt(name)));
    std::get<Literal::Dict>(open_.back().literal.value).keys.push_back(std::move(name));
    return true;
  }
  bool end_array() {
    Literal done = std::move(open_.back().literal);
    open_.pop_back();
    return add(std::move(done));
  }
  bool end_object() { return end_array(); }

  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const std::exception& error) {
    const std::string_view text = error.what();
    throw SyntaxError(std::string(text.substr(text.find("] ") + 2, 300)));
  }

  Literal result;

 private:
  struct Container {
    Literal literal;
    std::set<std::string> keys;
  };

  bool open(Literal empty) {
    if (open_.size() == kMaxNesting)
      throw SyntaxError(fmt::format("values are nested deeper than {}", kMaxNesting));
    open_.push_back({std::move(empty)});
    return true;
  }

  bool add(Literal literal) {
    if (open_.empty()) {
      result = std::move(literal);
    } else if (auto* dict = std::get_if<Literal::Dict>(&open_.back().literal.value)) {
      dict->values.push_back(std::move(literal));
    } else {
      std::get<Literal::Tuple>(open_.back().literal.value).push_back(std::move(literal));
    }
    return true;
  }

  std::vector<Container> open_;
};

}  // namespace

Literal parse_json(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return std::move(builder.result);
}

}  // namespace opgate::converters
