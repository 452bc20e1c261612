// Splits PTX text into tokens, and reads them in order.
#pragma once

#include <cctype>
#include <string_view>
#include <vector>

#include "fault.h"

namespace sim {

[[noreturn]] inline void reject(const std::string& message) { throw Fault{CUDA_ERROR_INVALID_PTX, message}; }

class Tokens {
 public:
  explicit Tokens(std::string_view text) {
    int line = 1;
    while (!text.empty()) {
      const std::string_view token = text.substr(0, token_length(text));
      const bool blank = std::isspace(static_cast<unsigned char>(token[0]));
      if (!blank && !token.starts_with("//") && !token.starts_with("/*")) tokens_.push_back({token, line});
      for (const char letter : token) line += letter == '\n';
      text.remove_prefix(token.size());
    }
  }

  size_t position() const { return position_; }
  void seek(size_t position) { position_ = position; }
  bool at_end() const { return position_ >= tokens_.size(); }

  // The line of the token that was read last.
  int line() const { return position_ == 0 ? 1 : tokens_[position_ - 1].line; }

  std::string_view peek() const { return at_end() ? "" : tokens_[position_].text; }

  std::string_view next() {
    if (at_end()) reject("the text ends too early");
    return tokens_[position_++].text;
  }

  bool accept(std::string_view token) {
    if (peek() != token) return false;
    ++position_;
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject("expected '" + std::string(token) + "' before '" + std::string(peek()) + "'");
  }

  void skip_line() {
    for (const int current = line(); !at_end() && tokens_[position_].line == current;) ++position_;
  }

  // Skips to after the `close` that matches an `open` already read.
  void skip_group(std::string_view open, std::string_view close) {
    for (int depth = 1; depth > 0;) {
      const std::string_view token = next();
      depth += (token == open) - (token == close);
    }
  }

 private:
  static bool is_word(char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) || letter == '_' || letter == '$' || letter == '%';
  }

  // An opcode or a number keeps its dots, while a directive ends at the next one.
  static size_t token_length(std::string_view text) {
    const auto through = [&](std::string_view end, size_t from) {
      const size_t found = text.find(end, from);
      return found == text.npos ? text.size() : found + end.size();
    };
    if (text.starts_with("//")) return through("\n", 2);
    if (text.starts_with("/*")) return through("*/", 2);
    if (text[0] == '"') return through("\"", 1);
    if (text[0] != '.' && !is_word(text[0])) return 1;
    size_t length = 1;
    while (length < text.size()) {
      if (text.substr(length, 2) == "::") {
        length += 2;
      } else if (is_word(text[length]) || (text[length] == '.' && text[0] != '.')) {
        ++length;
      } else {
        break;
      }
    }
    return length;
  }

  struct Token {
    std::string_view text;
    int line;
  };
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace sim
