// Reading the elements of a JSON array straight into memory, while checking that it is regular.
#pragma once

#include <atomic>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <tuple>
#include <type_traits>
#if __has_include(<xlocale.h>)
#include <xlocale.h>
#endif

#include "cpu/json/finding.h"
#include "cpu/thread_pool.h"

namespace probserve::json {

inline constexpr char syntax[] = "syntax";
// What stood there (`syntax`, "rounded" or a key of tensors.COMPLAINTS), its index, and its offset.
using Fault = std::tuple<const char*, std::vector<size_t>, size_t>;

struct Leniency {
  bool null_is_nan;
  bool rounds_integers;  // those that a double cannot hold
};

struct Cursor {
  const char *at, *end;
  bool null_is_nan;

  char peek(const char* place) const { return place < end ? *place : 0; }
  bool is_digit(const char* place) const { return unsigned(peek(place) - '0') < 10; }
  char next() {
    while (is_space(peek(at))) ++at;
    return peek(at);
  }
  bool take(char mark) { return next() == mark && ++at; }

  bool take(std::string_view word, bool may_be_quoted = false) {
    const bool is_quoted = may_be_quoted && peek(at) == '"';
    const char* place = at + is_quoted;
    for (const char letter : word) {
      int code = 0;
      const bool is_escape = is_quoted && end - place > 5 && place[0] == '\\' && place[1] == 'u' &&
                             std::from_chars(place + 2, place + 6, code, 16).ptr == place + 6;
      if ((is_escape ? code : peek(place)) != letter) return false;
      place += is_escape ? 6 : 1;
    }
    return (!is_quoted || peek(place++) == '"') && (at = place);
  }

  bool read(double& value) {
    const bool is_negative = next() == '-';
    const char *digits = at + is_negative, *place = digits;
    uint64_t whole = 0;
    for (; is_digit(place); ++place) whole = 10 * whole + (*place - '0');
    if (place == digits) {
      value = take("Infinity", true) ? INFINITY : take("-Infinity", true) ? -INFINITY : NAN;
      return !std::isnan(value) || take("NaN", true) || (null_is_nan && take("null"));
    }
    const bool has_point = peek(place) == '.', is_padded = *digits == '0' && place > digits + 1;
    if (is_padded || (has_point && !is_digit(place + 1))) return false;
    if (!has_point && (peek(place) | 32) != 'e' && place - digits < 19) {
      value = is_negative ? -double(int64_t(whole)) : double(int64_t(whole));
      return (at = place);
    }
#if __cpp_lib_to_chars
    if (const auto [stop, error] = std::from_chars(at, end, value); error == std::errc()) {
      return (at = stop);
    }
#endif
    // For what overflows or underflows, and for libraries whose from_chars reads only integers.
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    const std::string_view rest(at, end - at);
    const std::string number(rest.substr(0, rest.find_first_not_of("0123456789+-.eE")));
    char* stop;
    value = strtod_l(number.c_str(), &stop, plain);
    return (at += stop - number.c_str());
  }

  bool read(int64_t& value) {
    const bool is_negative = next() == '-';
    const char *start = at, *digits = at + is_negative, *stop = digits;
    uint64_t plain = 0;
    for (; is_digit(stop); ++stop) plain = 10 * plain + (*stop - '0');
    const auto length = stop - digits;
    const bool is_short = length == 1 || (length > 1 && length < 19 && *digits != '0');
    if (peek(stop) == '.' && peek(stop + 1) == '0') {
      for (++stop; peek(stop) == '0';) ++stop;
    }
    if (is_short && !is_digit(stop) && peek(stop) != '.' && (peek(stop) | 32) != 'e') {
      value = is_negative ? -plain : plain;
      return (at = stop);
    }
    if (double number; read(number) && std::abs(number) <= 0x1p63 && std::trunc(number) == number) {
      // The double may have lost digits, but still says how many stand before the point.
      uint64_t whole = 0, half = std::abs(number) / 2;
      bool is_fraction = false;
      for (const char* place = start; place < at && (*place | 32) != 'e'; ++place) {
        if (is_digit(place) && (whole > half || number == 0)) {
          is_fraction |= *place != '0';
        } else if (is_digit(place)) {
          whole = 10 * whole + (*place - '0');
        }
      }
      while (whole && whole <= half) whole *= 10;
      value = number < 0 ? -whole : whole;
      if (!is_fraction && (value < 0) == (number < 0)) return true;
    }
    at = start;
    return false;
  }

  // Whether the number just read from `start` has no point or exponent, and differs from `value`.
  bool is_rounded_integer(const char* start, double value) const {
    while (is_space(*start) || *start == '-') ++start;
    uint64_t whole = 0;
    for (const char* place = start; place < at; ++place) {
      if (!is_digit(place)) return false;
      whole = 10 * whole + (*place - '0');
    }
    if (at - start < 20) return whole != uint64_t(std::abs(value));
    char exact[310];  // the largest double has 309 digits
    std::snprintf(exact, sizeof exact, "%.0f", std::abs(value));
    return std::string_view(start, at - start) != exact;
  }

  const char* kind_of_value() {
    if (double number; read(number)) return "not whole";
    if (take("true") || take("false")) return "boolean";
    if (take("null")) return "null";
    return take('"') ? "text" : take('{') ? "object" : take('[') ? "ragged" : syntax;
  }
};

template <class T>
std::optional<Fault> read_piece(std::string_view text, const ArrayText& array, size_t piece,
                                Leniency leniency, T* values) {
  const auto [offset, first] = array.pieces[piece];
  const size_t last = ++piece < array.pieces.size() ? array.pieces[piece].position : array.size;
  const size_t *shape = array.shape.data(), rank = array.shape.size();
  const bool is_empty = !shape[rank - 1];
  size_t index[deepest] = {}, depth = 0;
  for (size_t axis = rank - is_empty, rest = first; rest; rest /= shape[axis]) {
    --axis;
    if ((index[axis] = rest % shape[axis])) depth = std::max(depth, axis + 1);
  }
  Cursor cursor = {text.data() + offset, text.data() + array.end, leniency.null_is_nan};
  const auto fault = [&](const char* kind, size_t axes) {
    return Fault(kind, {index, index + axes}, cursor.at - text.data());
  };
  for (size_t position = first; position < last; ++position) {
    const size_t opened_from = depth;
    while (depth < rank && cursor.take('[')) ++depth;
    [[maybe_unused]] const char* const start = cursor.at;
    if (depth < rank || !(is_empty || cursor.read(values[position]))) {
      if (cursor.next() == ']' && depth > opened_from) return fault("ragged", depth - 1);
      const char* kind = cursor.kind_of_value();
      return fault(depth < rank && kind != syntax ? "ragged" : kind, depth);
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (!leniency.rounds_integers && !is_empty && std::abs(values[position]) >= 0x1p53 &&
          cursor.is_rounded_integer(start, values[position])) {
        return fault("rounded", depth);
      }
    }
    for (; depth && ++index[depth - 1] >= shape[depth - 1] && cursor.take(']');) index[--depth] = 0;
    if (depth && (index[depth - 1] >= shape[depth - 1] || !cursor.take(','))) {
      const bool may_go_on = cursor.take(',') || !shape[depth - 1];
      const bool is_ragged = may_go_on ? cursor.kind_of_value() != syntax : cursor.next() == ']';
      return fault(is_ragged ? "ragged" : syntax, depth - 1);
    }
  }
  return {};
}

// `values` has room for `array.size` elements, or none if the last axis is empty.
template <class T>
std::optional<Fault> read_array(std::string_view text, const ArrayText& array, Leniency leniency,
                                int threads, T* values) {
  std::atomic<size_t> next = 0;
  std::vector<std::optional<Fault>> faults(array.pieces.size());
  share_work(std::min<size_t>(threads, faults.size()), [&](int) {
    for (size_t piece; (piece = next++) < faults.size();) {
      faults[piece] = read_piece(text, array, piece, leniency, values);
    }
  });
  for (const auto& fault : faults) {
    if (fault) return fault;
  }
  return {};
}

}  // namespace probserve::json
