#include "runtime/execution/lists.h"

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun {
namespace {

using Elements = Slot::List::Elements;

int64_t row_count(const Slot& slot) {
  if (slot.type.rank() == 0) fail_argument("a scalar has no rows");
  return slot.type.shape[0];
}

Slot rows_of(Slot whole, int64_t first, int64_t count) {
  if (count < 0 || count > row_count(whole) - first) fail_argument("the pieces reach outside {}", whole.type);
  whole.type.shape[0] = first;
  whole.data += whole.type.byte_size();
  whole.type.shape[0] = count;
  return whole;
}

class ListOps {
 public:
  ListOps(std::span<const std::optional<Slot>> inputs, Stream& stream) : inputs_(inputs), stream_(stream) {}

  Slot run(ir::Control op) const {
    switch (op) {
      case ir::Control::ListCreate: return wrap(Elements(has(0) ? position(integer(0)) : 0));
      case ir::Control::ListSize: return Slot::upload(stream_, Tensor::scalar(DType::I64, list().size()));
      case ir::Control::ListRead: return element(integer(1));
      case ir::Control::ListWrite: return with_element(integer(1), tensor(2));
      case ir::Control::ListAppend: return with_element(std::ssize(list()), tensor(1));
      case ir::Control::ListScatter: return scatter();
      case ir::Control::ListSplit: return split();
      case ir::Control::ListStack:
        return join_elements(has(1) ? integers(1) : axis_range(0, std::ssize(list())), true);
      case ir::Control::ListConcat: return join_elements(axis_range(0, std::ssize(list())), false);
      case ir::Control::None:
      case ir::Control::If:
      case ir::Control::While:
      case ir::Control::For: break;
    }
    fail_internal("it is no list op");
  }

 private:
  bool has(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  Integers integers(size_t index) const { return inputs_[index]->download(stream_).to_integers(); }
  int64_t integer(size_t index) const {
    return inputs_[index]->download(stream_).reshaped({}).to_integers()[0];
  }

  std::span<const std::shared_ptr<const Slot>> list() const {
    if (!inputs_[0]->list) fail_argument("input 0 is {}, not a list", inputs_[0]->type);
    return std::span(*inputs_[0]->list->elements).first(inputs_[0]->list->size);
  }

  Slot tensor(size_t index) const {
    if (inputs_[index]->list) fail_argument("input {} is a list, not a tensor", index);
    return inputs_[index]->on_device(stream_);
  }

  static Slot wrap(const std::shared_ptr<Elements>& elements) {
    return {.list = std::make_shared<const Slot::List>(Slot::List{elements, elements->size()})};
  }
  static Slot wrap(Elements elements) { return wrap(std::make_shared<Elements>(std::move(elements))); }

  static size_t position(int64_t index) {
    if (index < 0 || index > limits::kNodes)
      fail(ErrorKind::RunFailed, "{} is out of range for a list", index);
    return index;
  }

  const Slot& element(int64_t index) const {
    if (position(index) >= list().size() || !list()[index]) {
      fail(ErrorKind::RunFailed, "element {} of a list of {} was never written", index, list().size());
    }
    return *list()[index];
  }

  static void put(Elements& elements, int64_t index, Slot value) {
    if (position(index) >= elements.size()) elements.resize(index + 1);
    elements[index] = std::make_shared<const Slot>(std::move(value));
  }

  Slot with_element(int64_t index, Slot value) const {
    // No other list sees past its own end.
    if (index == std::ssize(list()) && list().size() == inputs_[0]->list->elements->size()) {
      put(*inputs_[0]->list->elements, index, std::move(value));
      return wrap(inputs_[0]->list->elements);
    }
    Elements elements(list().begin(), list().end());
    put(elements, index, std::move(value));
    return wrap(std::move(elements));
  }

  Slot scatter() const {
    const Slot values = tensor(1);
    const Integers indices =
        has(2) ? integers(2) : axis_range(0, static_cast<int64_t>(position(row_count(values))));
    if (std::ssize(indices) != row_count(values))
      fail_argument("{} indices do not fit {}", indices.size(), values.type);
    Elements elements(list().begin(), list().end());
    for (int64_t row = 0; row < std::ssize(indices); ++row) put(elements, indices[row], row_of(values, row));
    return wrap(std::move(elements));
  }

  Slot split() const {
    const Slot values = tensor(0);
    Elements elements;
    int64_t first = 0;
    for (const int64_t count : integers(1)) {
      put(elements, std::ssize(elements), rows_of(values, first, count));
      first += count;
    }
    if (first != row_count(values))
      fail_argument("the sizes add up to {}, which does not fit {}", first, values.type);
    return wrap(std::move(elements));
  }

  Slot join_elements(const Integers& indices, bool on_new_axis) const {
    if (indices.empty()) return has(2) ? tensor(2) : Slot::upload(stream_, Tensor());
    std::optional<TensorType> type;
    for (const int64_t index : indices) {
      TensorType piece = element(index).type;
      if (on_new_axis || piece.rank() == 0) piece.shape.insert(piece.shape.begin(), 1);
      const int64_t rows = piece.shape[0] + (type ? type->shape[0] : 0);
      piece.shape[0] = type ? type->shape[0] : 0;
      if (type && piece != *type)
        fail_argument("elements {} and {} do not join", element(indices[0]).type, element(index).type);
      piece.shape[0] = rows;
      type = piece;
    }
    Slot result = Slot::allocate(stream_, *type);
    result.origins = element(indices[0]).origins;
    if (!result.origins.empty() && on_new_axis) result.origins.insert(result.origins.begin(), SizeOrigin());
    std::byte* next = result.data;
    for (const int64_t index : indices) {
      const Slot& piece = element(index);
      stream_.copy(next, piece.data, piece.type.byte_size(), Transfer::OnDevice);
      next += piece.type.byte_size();
    }
    return result;
  }

  std::span<const std::optional<Slot>> inputs_;
  Stream& stream_;
};

}  // namespace

Slot row_of(const Slot& whole, int64_t row) {
  Slot piece = rows_of(whole, row, 1);
  piece.type.shape.erase(piece.type.shape.begin());
  if (!piece.origins.empty()) piece.origins.erase(piece.origins.begin());
  return piece;
}

Slot run_list_op(ir::Control op, std::span<const std::optional<Slot>> inputs, Stream& stream) {
  return ListOps(inputs, stream).run(op);
}

}  // namespace graphrun
