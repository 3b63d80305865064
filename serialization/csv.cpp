#include "serialization/csv.h"

#include <algorithm>
#include <boost/tokenizer.hpp>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "graph/attributes.h"
#include "graph/error.h"

namespace graphrun {
namespace {

constexpr const char* kSpaces = " \t\r\n";

struct Record {
  int64_t line = 0;
  std::string_view text;
};

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

/// Those that are neither blank nor comments. A line break between quotes does not end one.
std::vector<Record> records_of(std::string_view text) {
  std::vector<Record> records;
  Record record{1};
  int64_t line = 1;
  bool is_quoted = false;
  for (size_t start = 0, i = 0; i <= text.size(); ++i) {
    const char next = i < text.size() ? text[i] : '\n';
    // NumPy writes a header as a comment, and Excel may name its separator.
    const bool is_comment = text.substr(start).starts_with("# ") || text.substr(start).starts_with("sep=");
    is_quoted ^= next == '"' && !is_comment;
    if (next != '\n' && next != '\r') continue;
    line += text.substr(i, 2) != "\r\n" ? 1 : 0;
    if (is_quoted) continue;
    record.text = text.substr(start, i - start);
    if (!is_comment && record.text.find_first_not_of(" \t,;\"") != std::string_view::npos)
      records.push_back(record);
    record.line = line;
    start = i + 1;
  }
  if (is_quoted) fail_file("line {}: a quotation mark is never closed", record.line);
  return records;
}

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Whether a cell such as 1,234 or 1.234 may be a whole number whose thousands `mark` sets off.
bool may_group_thousands(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const size_t place = cell.find(mark);
  const auto digits = std::ranges::count_if(cell, [](unsigned char c) { return std::isdigit(c) != 0; });
  return place >= 1 && place <= 3 && cell[0] != '0' && cell.size() == place + 4 &&
         digits + 1 == std::ssize(cell);
}

/// Whether a cell may name a column. A mistyped number or a missing value must not pass for one.
bool is_heading(const std::string& cell) {
  constexpr std::string_view kMissing[] = {"NA", "N/A", "#N/A", "null", "NULL", "None", "?"};
  const size_t first = cell.find_first_not_of("+-.,");
  return first != std::string::npos && std::isdigit(static_cast<unsigned char>(cell[first])) == 0 &&
         !number_in<double>(cell) && std::ranges::count(kMissing, cell) == 0;
}

class CsvReader {
 public:
  explicit CsvReader(std::string_view text) : records_(records_of(text)) {
    if (records_.empty()) fail_file("it has no rows");
    // Titles and names may hold any mark, so ask a row of numbers.
    for (const char mark : {'|', ';', '\t'}) {
      if (without_spaces(records_.back().text).find(mark) != std::string_view::npos) separator_ = mark;
    }
  }

  Tensor read() {
    std::span<const Record> rows = records_;
    for (; !rows.empty() && is_header(cells_of(rows[0])); rows = rows.subspan(1)) header_ = cells_of(rows[0]);
    if (rows.empty())
      fail_file("it has no row of numbers; the last line is {}", quote(records_.back().text.substr(0, 60)));
    // pandas and R write the rows' labels first, under an empty heading.
    first_column_ = !header_.empty() && header_[0].empty() && !cells_of(rows[0])[0].empty() ? 1 : 0;

    const size_t width = cells_of(rows[0]).size();
    if (!header_.empty() && header_.size() != width)
      fail_file("line {} has {} cells, but the header has {}", rows[0].line, width, header_.size());
    for (const Record& row : rows) read_row(row, width, rows[0].line);
    expect_one_decimal_mark();
    expect_no_numbered_header(rows[0]);
    const Shape shape{std::ssize(rows), static_cast<int64_t>(width - first_column_)};
    return integers_.size() == reals_.size() ? Tensor::of(shape, integers_) : Tensor::of(shape, reals_);
  }

 private:
  /// The first cell that has a point, or a comma.
  struct MarkUse {
    std::string place;
    bool is_decimal = false;  // some cell cannot be using it for thousands
  };

  /// Without empty ones at the end, though never none.
  Texts cells_of(const Record& record) const {
    using Separator = boost::escaped_list_separator<char>;
    const Separator separator(/*escapes=*/"", std::string(1, separator_), "\"");
    Texts cells;
    for (const std::string& cell :
         boost::tokenizer<Separator, std::string_view::const_iterator>(record.text, separator))
      cells.emplace_back(without_spaces(cell));
    while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
    return cells;
  }

  static bool counts_from_zero(std::span<const std::string> cells) {
    for (size_t i = 0; i < cells.size(); ++i) {
      if (cells[i] != std::to_string(i)) return false;
    }
    return !cells.empty();
  }

  static bool is_header(const Texts& cells) {
    if (cells[0].empty() && counts_from_zero(std::span(cells).subspan(1))) return true;
    const auto is_number = [](const std::string& cell) { return number_in<double>(cell).has_value(); };
    return std::ranges::any_of(cells, is_heading) && std::ranges::none_of(cells, is_number);
  }

  std::string describe_cell(const Record& row, size_t column, const std::string& cell) const {
    const std::string name = header_.size() > column ? " (" + quote(header_[column]) + ")" : "";
    return format("line {}, column {}{}: {}", row.line, column + 1, name, quote(cell.substr(0, 60)));
  }

  void read_row(const Record& row, size_t width, int64_t first_line) {
    const Texts cells = cells_of(row);
    if (cells.size() != width)
      fail_file("line {} has {} cells, but line {} has {}", row.line, cells.size(), first_line, width);
    for (size_t column = first_column_; column < width; ++column) {
      std::string cell = cells[column];
      for (const auto& [mark, use] : {std::pair{'.', &point_}, std::pair{',', &comma_}}) {
        if (cell.find(mark) == std::string::npos) continue;
        if (use->place.empty()) use->place = describe_cell(row, column, cell);
        use->is_decimal |= !may_group_thousands(cell, mark);
      }
      std::ranges::replace(cell, ',', '.');
      const std::optional<double> real = number_in<double>(cell);
      if (!real) {
        fail_file("{} is not a plain number; keep only the model's features, and write NaN for a missing one",
                  describe_cell(row, column, cells[column]));
      }
      reals_.push_back(*real);
      if (const std::optional<int64_t> integer = number_in<int64_t>(cell)) integers_.push_back(*integer);
    }
  }

  /// Semicolons are the separator where the comma is decimal, so there a point may set off thousands.
  void expect_one_decimal_mark() const {
    constexpr const char* kRemedy = "save the numbers without thousands separators";
    if (!point_.place.empty() && !comma_.place.empty())
      fail_file("{} has a comma, and {} a point; {}", comma_.place, point_.place, kRemedy);
    const MarkUse& use = comma_.place.empty() ? point_ : comma_;
    if (!use.place.empty() && !use.is_decimal && (&use == &comma_ || separator_ == ';')) {
      fail_file("{} may have decimals or thousands; {}, with decimal points and commas between them",
                use.place, kRemedy);
    }
  }

  void expect_no_numbered_header(const Record& first) const {
    const Texts cells = cells_of(first);
    if (header_.empty() && cells.size() > 1 && counts_from_zero(cells) && integers_.size() != reals_.size()) {
      fail_file("line {} may be data or the numbers of the columns; start the file with a line of names",
                first.line);
    }
  }

  const std::vector<Record> records_;
  char separator_ = ',';
  Texts header_;
  size_t first_column_ = 0;
  MarkUse point_;
  MarkUse comma_;
  std::vector<double> reals_;
  Integers integers_;  // of the cells that are written as such
};

/// One cell that cannot pass for a number or a comment.
std::string heading_for(const std::string& name) {
  const std::string heading = is_heading(name) ? name : "output " + name;
  if (heading.find_first_of(",;|\t\r\n\"#") == std::string::npos) return heading;
  std::string quoted = "\"";
  for (const char letter : heading) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

Tensor parse_csv(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return CsvReader(text).read();
}

std::string to_csv(const std::vector<NamedTensor>& tensors, const char* separator) {
  const auto rows_of = [](const Tensor& tensor) { return tensor.rank() == 0 ? 1 : tensor.shape()[0]; };
  const int64_t rows = tensors.empty() ? 0 : rows_of(tensors[0].tensor);
  Texts cells;
  for (const auto& [name, tensor] : tensors) {
    if (rows_of(tensor) != rows) {
      fail_argument(
          "{} has {} rows and {} has {}, so they are not one table; choose among them with --output",
          quote(tensors[0].name), rows, quote(name), rows_of(tensor));
    }
    const int64_t width = rows == 0 ? 1 : tensor.size() / rows;
    for (int64_t i = 0; i < width; ++i)
      cells.push_back(heading_for(width == 1 ? name : format("{}[{}]", name, i)));
  }
  std::string text = join(cells, separator) + '\n';
  for (int64_t row = 0; row < rows; ++row) {
    cells.clear();
    for (const auto& [name, tensor] : tensors) {
      const bool is_narrow = is_float(tensor.dtype()) && tensor.dtype() != DType::F64;
      for (int64_t width = tensor.size() / rows, i = row * width; i < (row + 1) * width; ++i)
        cells.push_back(is_narrow ? format("{}", tensor.at(i).as<float>()) : to_string(tensor.at(i)));
    }
    text += join(cells, separator) + '\n';
  }
  return text;
}

}  // namespace graphrun
