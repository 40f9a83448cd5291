#include "reports/html.h"

#include <nlohmann/json.hpp>
#include <page.inc>
#include <string_view>

namespace opgate {

std::string html_text(const Json& document) {
  // JavaScript's numbers do not hold every seed.
  Json shown = document;
  shown["seed"] = document.at("seed").is_null() ? "several" : document.at("seed").dump();
  // With no "<" in it, nothing in the data can end its element.
  std::string data;
  for (const char letter : shown.dump())
    data += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);

  // The data goes in last, so that no mark is looked for in it.
  std::string page(page_html);
  for (const auto& [mark, text] :
       {std::pair<std::string_view, std::string_view>{"/* style */", page_css},
        {"/* script */", page_js},
        {"/* data */", data}})
    page.replace(page.find(mark), mark.size(), text);
  return page;
}

}  // namespace opgate
