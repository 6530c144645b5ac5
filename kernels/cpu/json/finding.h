// Finding a JSON document's arrays and their shapes, without reading or checking their elements.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace probserve::json {

constexpr size_t deepest = 64;
constexpr size_t most_values = 4096;  // outside arrays; a real request has a few dozen

struct ArrayText {
  struct Piece {
    size_t offset, position;  // in the text, and among the elements
  };
  size_t start, end, size;
  std::vector<size_t> shape;  // as the first list at each depth has it
  std::vector<Piece> pieces;  // each starts after a comma, so threads can read them side by side
};

inline bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

inline size_t closing_quote(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
  return at;
}

inline void check_depth(size_t depth) {
  if (depth > deepest) throw std::overflow_error("The body is nested too deeply.");
}

// Counts the commas up to `stop`, or to the first block that holds a bracket or a quote.
inline size_t skip_elements(std::string_view text, size_t at, size_t stop, size_t& commas) {
  for (char block __attribute__((vector_size(16))); at + sizeof block <= stop; at += sizeof block) {
    std::memcpy(&block, &text[at], sizeof block);
    typedef uint64_t Halves __attribute__((vector_size(16)));
    const auto marks = Halves((block == '[') | (block == ']') | (block == '"'));
    if (marks[0] | marks[1]) break;
    const auto ones = Halves((block == ',') & 1);
    commas += (ones[0] + ones[1]) * 0x0101010101010101 >> 56;
  }
  return at;
}

inline ArrayText delimit(std::string_view text, size_t start, size_t rank, size_t piece_bytes) {
  ArrayText array = {start, 0, 1, std::vector<size_t>(rank), {{start, 0}}};
  size_t depth = 0, unsized = rank, inner = 1, next_cut = start + piece_bytes;
  for (size_t at = start; at < text.size();) {
    at = skip_elements(text, at, std::min(next_cut, text.size()), array.size);
    for (const size_t stop = std::min(at + 16, text.size()); at < stop; ++at) {
      if (text[at] == '"') {
        at = closing_quote(text, at);
      } else if (text[at] == '[') {
        check_depth(++depth);
      } else if (text[at] == ']' && --depth < unsized) {
        array.shape[depth] = (array.size + inner - 1) / inner;
        array.end = at + 1;
        if (!depth) return array;
        inner *= array.shape[depth];
        unsized = depth;
      } else if (text[at] == ',' && (++array.size, at >= next_cut)) {
        array.pieces.push_back({at + 1, array.size - 1});
        next_cut = at + piece_bytes;
      }
    }
  }
  throw std::invalid_argument(std::to_string(start));  // it is never closed
}

// Every array but those that start with an object, and every other bare NaN, with no shape.
inline std::vector<ArrayText> find_arrays(std::string_view text, size_t piece_bytes) {
  std::vector<ArrayText> found;
  for (size_t at = 0, depth = 0, lists = 0, items = 0, keys = 0; at < text.size(); ++at) {
    const char c = text[at];
    size_t first = at, rank = 0;
    while (c == '[' && first < text.size() && (text[first] == '[' || is_space(text[first]))) {
      check_depth(depth + (rank += text[first++] == '['));
    }
    if (rank && text.substr(first, 1) != "{") {
      ArrayText& array = found.emplace_back(delimit(text, at, rank, piece_bytes));
      if (text[first] == ']') array.shape.back() = 0;
      at = array.end - 1;
    } else if (c == 'N' && text.substr(at, 3) == "NaN") {
      found.push_back({at, at + 3, 0, {}, {}});
    } else if (c == '"') {
      at = closing_quote(text, at);
    } else if (c == '{' || rank) {
      check_depth(depth += rank + 1);
      lists += rank, items += rank, at = first;
    } else if (c == '}' || c == ']') {
      depth -= depth > 0, lists -= lists && c == ']';
    }
    if (!depth && c > ' ' && c <= '~') break;  // the document has ended, or is none
    if (std::max({items += lists && c == ',', keys += c == ':', found.size()}) > most_values) {
      throw std::overflow_error("The body has more than 4096 values that are not tensor data.");
    }
  }
  return found;
}

}  // namespace probserve::json
