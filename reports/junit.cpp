#include "reports/junit.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <pugixml.hpp>
#include <sstream>

#include "reports/console.h"

namespace opgate {
namespace {

// XML has no way to write control characters, U+FFFE or U+FFFF.
std::string xml_text(const Json& value) {
  std::string text = printable(value.get<std::string>());
  for (std::size_t at = 0; (at = text.find("\xEF\xBF", at)) != std::string::npos; at += 2) {
    if (text[at + 2] == '\xBE' || text[at + 2] == '\xBF') text[at + 2] = '\xBD';
  }
  return text;
}

void set(pugi::xml_node node, const char* name, const std::string& value) {
  node.append_attribute(name) = value.c_str();
}

class Suite {
 public:
  explicit Suite(pugi::xml_node node) : node_(node), properties_(node.append_child("properties")) {}

  void add_property(const std::string& name, const Json& value) {
    const pugi::xml_node property = properties_.append_child("property");
    set(property, "name", name);
    set(property, "value", value.is_string() ? xml_text(value) : value.dump());
  }

  void add_case(const Json& entry, bool names_target) {
    const Outcome outcome =
        find_outcome(entry.at("outcome").get<std::string>()).value_or(Outcome::error);
    pugi::xml_node test =
        add_test(xml_text(entry.at("api_name")),
                 xml_text(title_on(entry.at("name"), entry.at("target"), names_target)),
                 entry.at("seconds"));
    if (outcome != Outcome::pass)
      add_verdict(test, outcome, xml_text(entry.at("reason")),
                  fails_run(outcome) ? "\nrerun: " + xml_text(entry.at("rerun")) : "");
    std::string facts;
    for (const char* key : {"implementation", "warning", "unchecked"}) {
      if (const std::string text = xml_text(entry.at(key)); !text.empty())
        facts += fmt::format("{}: {}\n", key, text);
    }
    if (!facts.empty()) test.append_child("system-out").text() = facts.c_str();
  }

  void add_problem(const std::string& text) {
    add_verdict(add_test("opgate", fmt::format("the run ({})", ++problems_), 0), Outcome::error,
                text, "");
  }
  bool has_failure() const { return counts_.at("failures") + counts_.at("errors") > 0; }

  void write_totals(pugi::xml_node node) const {
    for (const auto& [name, count] : counts_) set(node, name.c_str(), std::to_string(count));
    set(node, "time", fmt::format("{:.3f}", seconds_));
  }

 private:
  pugi::xml_node add_test(const std::string& group, const std::string& name, double seconds) {
    const pugi::xml_node test = node_.append_child("testcase");
    set(test, "classname", group);
    set(test, "name", name);
    set(test, "time", fmt::format("{:.3f}", seconds));
    ++counts_["tests"];
    seconds_ += seconds;
    return test;
  }

  void add_verdict(pugi::xml_node test, Outcome outcome, const std::string& reason,
                   const std::string& more) {
    const std::string element = outcome <= Outcome::fail ? "failure" : "error";
    const bool skipped = !fails_run(outcome);
    const pugi::xml_node verdict = test.append_child(skipped ? "skipped" : element.c_str());
    ++counts_[skipped ? "skipped" : element + "s"];
    set(verdict, "message", reason);
    if (outcome != Outcome::skip) set(verdict, "type", name_of(outcome));
    if (skipped) return;
    verdict.text() = (reason + more).c_str();
  }

  pugi::xml_node node_;
  pugi::xml_node properties_;
  std::map<std::string, std::size_t> counts_{
      {"tests", 0}, {"failures", 0}, {"errors", 0}, {"skipped", 0}};
  double seconds_ = 0;
  int problems_ = 0;
};

}  // namespace

std::string junit_text(const Json& document) {
  pugi::xml_document xml;
  pugi::xml_node declaration = xml.append_child(pugi::node_declaration);
  set(declaration, "version", "1.0");
  set(declaration, "encoding", "UTF-8");
  pugi::xml_node root = xml.append_child("testsuites");
  const pugi::xml_node node = root.append_child("testsuite");
  set(node, "name", "opgate." + xml_text(document.at("path")));
  set(node, "timestamp",
      xml_text(document.at("created")).substr(0, sizeof "2000-01-01T00:00:00" - 1));
  set(node, "hostname", xml_text(document.at("environment").at("host")));

  Suite suite(node);
  suite.add_property("opgate", document.at("environment").at("opgate"));
  suite.add_property("seed", document.at("seed"));
  for (const Json& library : document.at("libraries"))
    suite.add_property("sha256 " + xml_text(library.at("name")), library.at("sha256"));
  const bool names_targets = has_several_targets(document);
  for (const Json& entry : document.at("cases")) suite.add_case(entry, names_targets);
  for (const Json& problem : document.at("problems")) suite.add_problem(xml_text(problem));
  if (document.at("exit_status") != 0 && !suite.has_failure())
    suite.add_problem("no case was judged");
  suite.write_totals(node);
  suite.write_totals(root);

  std::ostringstream text;
  xml.save(text, " ");
  return text.str();
}

}  // namespace opgate
