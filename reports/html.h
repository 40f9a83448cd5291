#pragma once

#include <string>

#include "formats/results/document.h"

namespace opgate {

// page.html with its style, its script and the document inside.
std::string html_text(const Json& document);

}  // namespace opgate
