// Reads each argument as a JSON number, as it is read with libc++ before version 20.

#include <charconv>
#include <cstdio>
#undef __cpp_lib_to_chars

#include "cpu/json/reading.h"

int main(int count, char** texts) {
  for (int i = 1; i < count; ++i) {
    probserve::json::Cursor cursor = {texts[i], texts[i] + std::strlen(texts[i]), false};
    double value;
    if (cursor.read(value) && cursor.at == cursor.end) {
      std::printf("%a\n", value);
    } else {
      std::puts("refused");
    }
  }
}
