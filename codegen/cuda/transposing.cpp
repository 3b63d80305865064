// A block takes a tile. It reads with neighbouring threads along one axis and writes with them along
// the other, so that both are coalesced.
#include <algorithm>

#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {

CudaKernel emit_transposing(const Kernel& kernel, const TransposeSchedule& schedule) {
  constexpr int kThreads = 256;
  Source source;
  ExprWriter writer(kernel, schedule.lanes, source);
  const char* index = writer.index_type();
  const auto extent = [&](int axis) { return writer.position_count({axis}); };
  const auto tile = [&](int axis) {
    return axis == schedule.read_axis    ? schedule.read_tile
           : axis == schedule.write_axis ? schedule.write_tile
                                         : 1;
  };

  std::vector<int> other_axes;
  std::vector<RunTimeLaunch::Tiling> grid;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (tile(axis) == 1) other_axes.push_back(axis);
    grid.push_back(
        {kernel.extent(axis), tile(axis) * (axis == schedule.lanes.axis ? schedule.lanes.count : 1)});
  }

  const int steps = schedule.read_tile * schedule.write_tile / kThreads;
  const auto for_each_step = [&](int along, const std::function<void()>& body) {
    writer.block(format("UNROLL for (u32 i = 0; i < {}; ++i)", steps), [&] {
      source.line("const u32 x = threadIdx.x % {0}, y = threadIdx.x / {0} + i * {1};", tile(along),
                  kThreads / tile(along));
      body();
    });
  };
  const auto sweep_tile = [&](int along, int across, const std::function<void()>& body) {
    for_each_step(along, [&] {
      source.line("const {0} a{1} = corner{1} + x, a{2} = corner{2} + y;", index, along, across);
      source.block(format("if (a{} < {} && a{} < {})", along, extent(along), across, extent(across)), body);
    });
  };

  source.block("$SIGNATURE", [&] {
    source.line("{} tile = blockIdx.x;", index);
    for (const int axis : {schedule.read_axis, schedule.write_axis}) {
      source.line("const {} tiles{} = ({} + {}) / {};", index, axis, extent(axis), tile(axis) - 1,
                  tile(axis));
      source.line("const {0} corner{1} = tile % tiles{1} * {2};", index, axis, tile(axis));
      source.line("tile /= tiles{};", axis);
    }
    writer.declare_axes(other_axes, "tile");
    // One more word in each row puts the elements of a column in different banks.
    for (const int id : schedule.staged_loads) {
      source.line("__shared__ {} staged{}[{}][{}];", writer.type_of(id), id, schedule.write_tile,
                  schedule.read_tile + std::max<int64_t>(4 / size_of(kernel.exprs[id].dtype), 1));
      source.line("{} loaded{}[{}] = {{}};", writer.type_of(id), id, steps);
    }
    source.line("wait_for_previous_kernel();");
    sweep_tile(schedule.read_axis, schedule.write_axis, [&] {
      for (const int id : schedule.staged_loads) {
        writer.keep_in(id, format("loaded{}[i]", id));
        writer.value(id);
        writer.release(id);
      }
    });
    for_each_step(schedule.read_axis, [&] {
      for (const int id : schedule.staged_loads) source.line("staged{0}[y][x] = loaded{0}[i];", id);
    });
    source.line("__syncthreads();");
    sweep_tile(schedule.write_axis, schedule.read_axis, [&] {
      for (const int id : schedule.staged_loads) writer.bind(id, format("staged{}[x][y]", id));
      for (const Store& store : kernel.stores) writer.store(store, "");
    });
  });
  return writer.finish("transpose_kernel", {kThreads}, std::move(grid));
}

}  // namespace graphrun::codegen::cuda
