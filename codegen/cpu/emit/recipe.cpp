#include "codegen/cpu/emit/recipe.h"

namespace graphrun::codegen::cpu {

void add_fields(Key& key, const VectorLoop& loop) {
  const auto& [axis, lanes, wide_lanes, has_narrow_indices, overlaps_at_end, streams_results,
               prefetched_buffers] = loop;
  key.add(axis, lanes, wide_lanes, has_narrow_indices, overlaps_at_end, streams_results, prefetched_buffers);
}

void add_fields(Key& key, const Segment& segment) {
  const auto& [begin, end, granule, goes_by_elements, passed_checks, failed_checks, copied_load] = segment;
  key.add(begin, end.value_or(-1), granule, goes_by_elements, passed_checks, failed_checks,
          copied_load.value_or(-1));
}

void add_fields(Key& key, const LoopSchedule& schedule) {
  const auto& [vector, item_extents, transposed, tile_axis, dense_tile_lines, kept, kept_in_result,
               scratch_length, unrolls_reduced_axes, partial_totals, unrolls_columns, border_checks,
               interleaves_last_axis, sharing_axis, takes_whole_lines, shared_lines, prefetches_rows,
               prefetches_columns, gathered_rows, prefetches_next_bag, batches_rows, segments, planes,
               lanes_per_row, interleaved_rows, lanes_in_last_step] = schedule;
  key.add(vector, item_extents, transposed, kept, unrolls_reduced_axes, partial_totals, unrolls_columns,
          border_checks, interleaves_last_axis, sharing_axis.value_or(-1), takes_whole_lines, shared_lines,
          prefetches_rows, prefetches_columns, gathered_rows, prefetches_next_bag, batches_rows, segments,
          !planes.empty(), lanes_per_row, interleaved_rows, lanes_in_last_step);
  if (kept_in_result) key.add(kept_in_result->first, kept_in_result->second);
  if (!transposed.empty() || !kept.empty()) key.add(tile_axis, dense_tile_lines, scratch_length);
}

void add_fields(Key& key, const TileShape& tile) {
  const auto& [dtype, rows, vectors, lanes, steps_per_prefetch, panels] = tile;
  key.add(dtype, rows, vectors, lanes, steps_per_prefetch, panels);
}

// The step between rows comes at run time.
void add_fields(Key& key, const Epilogue& epilogue) {
  const auto& [kernel, loop, row_step, counts_elements, has_static_columns] = epilogue;
  key.add(kernel, loop);
}

// The code is for one line, so of the other axes it knows only the taps.
void add_fields(Key& key, const DirectConv& conv) {
  const auto& [deep, down, across, groups, group_channels, group_filters, lanes, tile_pixels,
               filters_per_sweep, has_any_width] = conv;
  const auto& [input_extent, extent, taps, stride, dilation, before] = across;
  key.add(conv.lines_read(), taps, stride, dilation, groups, group_channels, group_filters, lanes,
          tile_pixels, filters_per_sweep, has_any_width);
  if (!has_any_width) key.add(input_extent, extent, before);
}

void add_fields(Key& key, const BiasRow& bias) {
  const auto& [dtype, stride] = bias;
  key.add(dtype, stride);
}

void add_fields(Key& key, const WinogradTransforms& transforms) {
  const auto& [down, across, excess] = transforms;
  key.add(down.input, down.output, across.input, across.output, excess);
}

}  // namespace graphrun::codegen::cpu
