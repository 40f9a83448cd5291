#include "golden/ensemble/draws.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

namespace opgate::ensemble {
namespace {

// Chance gives a difference that fails once in e^15 times.
constexpr double kSurpriseOfDraws = 15;

// Figures of one whole draw. Each treats both sides alike, so under one distribution the two sides
// are a random split of all draws, whatever ties the elements together.
enum Figure : std::uint8_t { kLikelihood, kRarity, kPlace, kSameAsLast, kFigures };
constexpr std::array<std::array<const char*, 2>, kFigures> kMeanings{{
    {"it draws likely values less often than the reference",
     "it draws likely values more often than the reference"},
    {"it leaves out rare values that the reference draws",
     "it draws values that the reference seldom or never does"},
    {"its values are lower than the reference's", "its values are higher than the reference's"},
    {"neighbouring elements agree less than in the reference",
     "neighbouring elements agree more than in the reference, as if they shared a draw"},
}};

// In standard deviations of a random split, by how much the second half is above the first.
double split_z(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  double second = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    squares += (values[i] - mean) * (values[i] - mean);
    second += 2 * i >= values.size() ? values[i] - mean : 0;
  }
  return squares > 1e-12 ? second / std::sqrt(squares / 4) : 0;
}

}  // namespace

std::string difference_of_draws(std::span<const int64_t> draws, int64_t count) {
  const int64_t all = 2 * count;
  const double limit = kSurpriseOfDraws + std::log(static_cast<double>(draws.size()) / 16 + 1);
  std::array<std::vector<double>, kFigures> figures;
  figures.fill(std::vector<double>(all));
  std::vector<double> last_places(all);
  for (int64_t element = 0; element * all < std::ssize(draws); ++element) {
    const std::span<const int64_t> row = draws.subspan(element * all, all);
    struct Tally {
      double both = 0, kernel = 0, place = 0;
    };
    std::map<int64_t, Tally> tallies;
    for (int64_t i = 0; i < all; ++i) {
      ++tallies[row[i]].both;
      tallies[row[i]].kernel += static_cast<int>(i >= count);
    }
    double below = 0;
    for (auto& [value, tally] : tallies) {
      // Hoeffding's bound.
      if (2 * std::pow(tally.kernel - tally.both / 2, 2) / tally.both > limit) {
        return fmt::format("in {} draws, element {} is {} {} times, and in the reference {} times",
                           count, element, value, tally.kernel, tally.both - tally.kernel);
      }
      tally.place = (below + tally.both / 2) / static_cast<double>(all) - 0.5;
      below += tally.both;
    }
    for (int64_t i = 0; i < all; ++i) {
      const Tally& tally = tallies[row[i]];
      figures[kLikelihood][i] += std::log(tally.both);
      figures[kRarity][i] += static_cast<int>(tally.both <= 3);
      figures[kPlace][i] += tally.place;
      figures[kSameAsLast][i] += tally.place * std::exchange(last_places[i], tally.place);
    }
  }
  for (int figure = 0; figure < kFigures; ++figure) {
    if (const double z = split_z(figures.at(figure)); z * z / 2 > kSurpriseOfDraws)
      return fmt::format("in {} draws, {}", count, kMeanings.at(figure).at(z > 0 ? 1 : 0));
  }
  return "";
}

}  // namespace opgate::ensemble
