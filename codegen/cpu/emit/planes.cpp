#include "codegen/cpu/emit/planes.h"

#include "codegen/cpu/emit/rows.h"
#include "codegen/cpu/emit/shuffles.h"

namespace graphrun::codegen::cpu {
namespace {

/// Without AVX-512, a few narrow stores take less time than a masked one.
void store_first(int count, Pointer to, Value x, Value mask) {
  to.builder->isa().has(Feature::Avx512) ? store(to, x, mask) : store(to, slice_lanes(x, 0, count));
}

class PlaneEmitter {
 public:
  PlaneEmitter(const Kernel& kernel, const LoopSchedule& schedule, Pointer scratch, Value begin, Value end)
      : builder_(*scratch.builder),
        schedule_(schedule),
        axis_(schedule.vector.axis),
        lanes_(schedule.vector.lanes),
        inner_(with_transposed_planes(kernel, schedule.planes, axis_, lanes_)),
        scratch_(scratch),
        begin_(begin),
        end_(end) {}

  void emit(const Point& outside) {
    Point point = outside.in_kernel(inner_);
    for (size_t slot = 0; slot < schedule_.planes.size(); ++slot) {
      if (!is_written(slot)) transpose(outside, slot);
      point.move_buffer(schedule_.planes[slot].buffer, transposed(slot) + -begin_);
    }
    point.for_each_vector(begin_, end_,
                          axis_ == 0 ? 1 : std::gcd<int64_t>(inner_.extent(axis_).content(), lanes_),
                          [&](Point& planes) { emit_within(planes, axis_ + 1); });
    for (size_t slot = 0; slot < schedule_.planes.size(); ++slot) {
      if (is_written(slot)) transpose(outside, slot);
    }
  }

 private:
  bool is_written(size_t slot) const { return inner_.buffers[schedule_.planes[slot].buffer].is_written; }

  Pointer transposed(size_t slot) const {
    return (scratch_ + slot * schedule_.scratch_length)
        .as(inner_.buffers[schedule_.planes[slot].buffer].dtype);
  }

  void emit_within(Point& point, int axis) const {
    point.hoist(roots_of(inner_.stores));
    if (axis == inner_.parallel_rank) return RowEmitter(inner_, schedule_, scratch_).emit(point);
    builder_.loop(0, inner_.extents[axis], 1, [&](Value at) {
      Point inner = point.at(axis, at);
      emit_within(inner, axis + 1);
    });
  }

  /// Into scratch memory, or out of it. Spare lanes repeat the last plane; they are stored before it.
  void transpose(const Point& point, size_t slot) const {
    const Plane& plane = schedule_.planes[slot];
    const Value mask = plane.length < lanes_ ? builder_.steps(DType::I32, lanes_) < plane.length : Value();
    builder_.loop(0, plane.length, lanes_, [&](Value next) {
      const Value first = mask ? next : at_most(next, plane.length - lanes_);
      const auto in_memory = [&](int lane) {
        return point.at(axis_, at_most(begin_ + lane, end_ - 1)).address(plane.buffer, plane.start) + first;
      };
      const auto in_scratch = [&](int element) { return transposed(slot) + (first + element) * lanes_; };
      const int elements = static_cast<int>(std::min<int64_t>(plane.length, lanes_));
      std::vector<Value> vectors(lanes_);
      for (int i = 0; i < lanes_; ++i)
        vectors[i] = is_written(slot) ? load(in_scratch(std::min(i, elements - 1)), lanes_)
                                      : load(in_memory(i), lanes_, mask);
      vectors = transpose_registers(vectors);
      for (int i = lanes_ - 1; i >= 0; --i) {
        if (is_written(slot)) store_first(elements, in_memory(i), vectors[i], mask);
        if (!is_written(slot) && i < elements) store(in_scratch(i), vectors[i]);
      }
      // The processor fetches ahead of neither masked loads nor so many streams.
      const Pointer ahead = point.at(axis_, end_).address(plane.buffer, plane.start) + next * lanes_;
      for (int i = 0; i < elements; ++i) prefetch(ahead + i * lanes_);
    });
  }

  Builder& builder_;
  const LoopSchedule& schedule_;
  const int axis_;
  const int lanes_;
  const Kernel inner_;
  const Pointer scratch_;
  const Value begin_;
  const Value end_;
};

}  // namespace

void emit_planes(const Kernel& kernel, const LoopSchedule& schedule, const Point& point, Pointer scratch,
                 Value begin, Value end) {
  PlaneEmitter(kernel, schedule, scratch, begin, end).emit(point);
}

}  // namespace graphrun::codegen::cpu
