#include <algorithm>
#include <charconv>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "graph/error.h"
#include "serialization/samediff/flat_graph.h"
#include "serialization/samediff/manifest.h"
#include "serialization/samediff/samediff.h"
#include "serialization/samediff/translate.h"
#include "serialization/zip.h"

namespace graphrun {
namespace samediff {
namespace {

constexpr std::string_view kSdnbMagic = "SDNB";

/// "<base>.shard<index>-of-<count>.sdnb"
struct ShardName {
  std::string base;
  int count = 0;

  static std::optional<ShardName> parse(const std::string& name) {
    const size_t shard = name.rfind(".shard");
    const size_t of = name.find("-of-", shard);
    if (of == std::string::npos) return std::nullopt;
    ShardName parsed{name.substr(0, shard)};
    const char* end = std::from_chars(name.data() + of + 4, name.data() + name.size(), parsed.count).ptr;
    return parsed.count > 0 && std::string_view(end) == ".sdnb" ? std::optional(parsed) : std::nullopt;
  }

  std::string of_shard(int index) const { return format("{}.shard{}-of-{}.sdnb", base, index, count); }
};

SourceGraph parse_sdnb(const SharedBytes& file) {
  if (!file.view().starts_with(kSdnbMagic)) fail_file("not an SDNB file: {}", describe_start(file));
  ByteReader header(file.from(kSdnbMagic.size()), std::endian::big);
  const auto version = header.read<uint32_t>();
  if (version != 1) fail_unsupported("SDNB version {} is not supported", version);
  const auto manifest_offset = header.read<uint64_t>();
  const SharedBytes manifest = file.slice(manifest_offset, header.read<uint64_t>());
  Blobs blobs{file.slice(0, manifest_offset)};
  for (const ManifestEntry& entry : parse_manifest(manifest)) {
    blobs.by_name.emplace(entry.name, file.slice(entry.offset, entry.size));
  }
  return parse_flat_graph(blobs.area.from(header.read<uint64_t>()), &blobs);
}

/// Shard 0 declares everything, and the others bring values. Ids are local to a shard, so names connect them.
SourceGraph parse_shards(const ShardName& name, const std::function<SharedBytes(const std::string&)>& open) {
  const auto parse_shard = [&](int index) {
    const std::string shard = name.of_shard(index);
    return with_context("shard " + quote(shard), [&] { return parse_sdnb(open(shard)); });
  };
  SourceGraph graph = parse_shard(0);
  std::unordered_map<std::string, SourceVariable*> waiting;
  for (SourceVariable& variable : graph.variables) {
    if (!variable.data) waiting.emplace(variable.name, &variable);
  }
  for (int index = 1; index < name.count; ++index) {
    for (const SourceVariable& variable : parse_shard(index).variables) {
      if (!variable.data) continue;
      if (const auto entry = waiting.extract(variable.name)) entry.mapped()->data = variable.data;
    }
  }
  return graph;
}

/// The entry of an SDZ archive that holds the model or one of its shards. Null for any other archive.
const ZipReader::Entry* find_sdnb_entry(const ZipReader& archive) {
  const auto found = std::ranges::find_if(archive.entries(), [&](const ZipReader::Entry& entry) {
    return !entry.name.starts_with("META-INF/") && archive.starts_with(entry, kSdnbMagic);
  });
  return found == archive.entries().end() ? nullptr : &*found;
}

SourceGraph parse_sdz(const SharedBytes& bytes) {
  const ZipReader archive(bytes);
  const ZipReader::Entry& entry = *find_sdnb_entry(archive);
  const std::optional<ShardName> shards = ShardName::parse(entry.name);
  if (!shards) return parse_sdnb(archive.read(entry));
  return parse_shards(*shards, [&](const std::string& shard) { return archive.read(shard); });
}

SourceGraph parse_sdnb_files(const SharedBytes& bytes, const std::filesystem::path& origin) {
  const std::optional<ShardName> shards = ShardName::parse(origin.filename());
  if (!shards) return parse_sdnb(bytes);
  return parse_shards(
      *shards, [&](const std::string& shard) { return bytes.map_companion(origin.parent_path() / shard); });
}

}  // namespace
}  // namespace samediff

bool is_samediff_container(const SharedBytes& bytes) {
  if (is_zip(bytes)) return samediff::find_sdnb_entry(ZipReader(bytes)) != nullptr;
  return bytes.view().starts_with(samediff::kSdnbMagic);
}

// Only padding and its table of field offsets come before the root table, which points back at the latter.
bool is_flat_graph(const SharedBytes& bytes) {
  constexpr uint32_t kLatestRoot = 128;
  if (bytes.size() < 4) return false;
  const auto root = ByteReader(bytes, std::endian::little).read<uint32_t>();
  if (root < 4 || root > kLatestRoot || root % 4 != 0 || bytes.size() < root + 4) return false;
  const int64_t fields = int64_t{root} - ByteReader(bytes.from(root), std::endian::little).read<int32_t>();
  return fields >= 4 && fields % 2 == 0 && fields < std::ssize(bytes.view());
}

Graph read_samediff(const SharedBytes& bytes, const std::filesystem::path& origin) {
  using namespace samediff;
  if (is_zip(bytes)) return translate(parse_sdz(bytes), "SDZ");
  if (bytes.view().starts_with(kSdnbMagic)) return translate(parse_sdnb_files(bytes, origin), "SDNB");
  return translate(parse_flat_graph(bytes, nullptr), "FlatGraph");
}

}  // namespace graphrun
