#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ctf/decoder.h"
#include "ctf/export/field_writer.h"
#include "ctf/metadata.h"

namespace weft::ctf {

// Turns the field classes of a CTF trace into plain ones, and then, as a Listener, its fields into
// theirs. Names, types and references stay where CTF 1.8 allows, so that readers show the same; a
// length or tag that a plain class cannot refer to is repeated in a hidden field.
class Transcoder final : public Listener {
 public:
  // `version` is the source's.
  Transcoder(int version, FieldWriter& out) : version_(version), out_(out) {}

  // Appends the plain forms of `members` to `root`. Later classes may refer to them as `path` and a
  // name, unless `path` is empty.
  void add_members(FieldClass& root, const std::vector<const FieldClass*>& members,
                   const std::string& path);
  // Null for null.
  Root convert_scope(const FieldClass* root, const std::string& path);
  // Whether the bytes of a packed field of this converted class need no change.
  bool is_verbatim(const FieldClass& root) const;

  void number(const FieldClass& type, std::uint64_t bits) override;
  void bytes(const FieldClass& type, Bytes bytes) override;
  bool begin(const FieldClass& type, std::uint64_t count, const std::uint8_t* data) override;
  void end(const FieldClass&) override {}

 private:
  // A structure that is being converted, and the sources of its members by their new names.
  using OpenStructure = std::unordered_map<std::string, const FieldClass*>;

  void add_converted(FieldClass& parent, const FieldClass& member, const std::string& name,
                     const std::string& path);
  FieldClass convert(const FieldClass& type, const std::string& path);
  FieldClass convert_inner(const FieldClass& type);
  FieldClass convert_choice(const FieldClass& type);
  std::optional<std::string> reference(const FieldClass& type) const;
  bool needs_own_source(const FieldClass& type) const;

  int version_;
  FieldWriter& out_;
  std::vector<OpenStructure> open_;
  std::unordered_map<const FieldClass*, std::string> names_;
  std::unordered_map<const FieldClass*, std::string> paths_;
  std::unordered_set<const FieldClass*> self_described_;  // a hidden length or tag precedes them
  std::string scratch_;
};

}  // namespace weft::ctf
