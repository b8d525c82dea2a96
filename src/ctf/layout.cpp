#include "ctf/layout.h"

#include <algorithm>

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;

constexpr std::uint64_t kLargestFixedSize = 1 << 24;
constexpr std::size_t kMostForms = 8;

std::uint32_t in_bytes(std::uint32_t alignment) {
  return std::max(alignment / 8, 1U);
}

std::optional<std::uint64_t> unbounded_fixed_size(const FieldClass& type) {
  if (type.location || type.has(Role::clock)) return std::nullopt;
  if (type.is_fixed_number())
    return type.length % 8 == 0 ? std::optional(type.length / 8) : std::nullopt;
  if (type.kind == ClassKind::text || type.kind == ClassKind::blob) return type.length;
  if (type.kind == ClassKind::array) {
    const std::optional<std::uint32_t> element = fixed_size(type.element());
    if (!element || *element == 0 || type.length > kLargestFixedSize) return std::nullopt;
    if (type.length == 0) return 0;
    return (type.length - 1) * align_up(*element, in_bytes(type.element().alignment)) + *element;
  }
  if (type.kind != ClassKind::structure) return std::nullopt;
  std::uint64_t size = 0;
  for (const FieldClass& member : type.children) {
    const std::optional<std::uint32_t> member_size = fixed_size(member);
    if (!member_size) return std::nullopt;
    size = align_up(size, in_bytes(member.alignment)) + *member_size;
  }
  return size;
}

// Lays a header out with one option of its variant taken.
class FormCompiler {
 public:
  FormCompiler(HeaderLayout& layout, const FieldClass* variant, const FieldClass* option,
               std::uint32_t phase)
      : layout_(layout),
        variant_(variant),
        option_(option),
        start_(8 * align_up(phase, layout.alignment)) {}

  std::optional<HeaderLayout::Form> compile(const FieldClass& header) {
    if (!add(header) || position_ == 0 || position_ % 8 != 0) return std::nullopt;
    form_.size = position_ / 8;
    return form_;
  }

 private:
  bool add(const FieldClass& type) {
    position_ = align_up(start_ + position_, type.alignment) - start_;
    if (&type == variant_) return has_selector_ && add(*option_);
    if (type.kind == ClassKind::structure) {
      return std::all_of(type.children.begin(), type.children.end(),
                         [&](const FieldClass& member) { return add(member); });
    }
    if (type.is_fixed_number()) {
      if (!take_roles(type)) return false;
      position_ += type.length;
    } else if ((type.kind == ClassKind::text || type.kind == ClassKind::blob) && fixed_size(type)) {
      position_ += 8 * type.length;
    } else {
      return false;
    }
    return position_ / 8 + sizeof(std::uint64_t) + HeaderLayout::kMostPhases <=
           HeaderLayout::kReach;
  }

  bool take_roles(const FieldClass& type) {
    const bool selects = variant_ != nullptr && &type == variant_->source;
    if (type.roles == 0 && !selects) return true;
    const std::optional<BitField> field = BitField::of(type, position_, layout_.order);
    if (!field || type.is_signed) return false;
    if (selects) layout_.selector = *field;
    has_selector_ |= selects;
    if (type.has(Role::event_id)) form_.id = *field;

    if (!type.has(Role::clock)) return true;
    // Only a whole time makes an earlier one irrelevant.
    if (form_.time.mask != 0 && type.length != 64) return false;
    form_.time = *field;
    return true;
  }

  HeaderLayout& layout_;
  const FieldClass* variant_;
  const FieldClass* option_;
  HeaderLayout::Form form_;
  std::uint64_t start_;
  std::uint64_t position_ = 0;  // from start_, in bits
  bool has_selector_ = false;
};

std::vector<HeaderLayout::Form> compile_row(HeaderLayout& layout, const FieldClass& header,
                                            const FieldClass* variant, std::uint32_t phase) {
  std::vector<HeaderLayout::Form> row;
  if (variant == nullptr) {
    if (auto form = FormCompiler(layout, nullptr, nullptr, phase).compile(header))
      row.push_back(*form);
    return row;
  }
  if (variant->children.size() > kMostForms) return row;
  // The first option that matches wins, so none may be left out before one that it overlaps.
  __int128 lowest_free = 0;
  for (const FieldClass& option : variant->children) {
    auto form = FormCompiler(layout, variant, &option, phase).compile(header);
    for (const Range& range : option.selected_by) {
      if (form && range.low >= lowest_free && range.low <= range.high && row.size() < kMostForms) {
        form->low = static_cast<std::uint64_t>(range.low);
        form->span = static_cast<std::uint64_t>(range.high - range.low);
        row.push_back(*form);
      }
      lowest_free = std::max(lowest_free, range.high + 1);
    }
  }
  return row;
}

}  // namespace

std::optional<std::uint32_t> fixed_size(const FieldClass& type) {
  const std::optional<std::uint64_t> size = unbounded_fixed_size(type);
  if (!size || *size > kLargestFixedSize) return std::nullopt;
  return static_cast<std::uint32_t>(*size);
}

std::uint32_t body_alignment(std::span<const FieldClass* const> roots) {
  std::uint32_t alignment = 1;
  for (const FieldClass* root : roots) {
    alignment = std::max(alignment, root->alignment);
    if (!root->children.empty()) break;
  }
  return alignment;
}

std::optional<BodyLayout> BodyLayout::compile(std::span<const FieldClass* const> roots) {
  BodyLayout layout;
  const std::uint32_t alignment = body_alignment(roots);
  layout.last_run_alignment_ = in_bytes(alignment);
  for (const FieldClass* root : roots) {
    layout.align(root->alignment);
    for (const FieldClass& member : root->children) {
      if (alignment < 8 || !layout.add(member)) return std::nullopt;
      if (layout.last_run_size_ > kLargestFixedSize || layout.steps_.size() >= kMostRuns)
        return std::nullopt;
    }
  }
  if (layout.steps_.size() >= kMostRuns) return std::nullopt;
  return layout;
}

void BodyLayout::align(std::uint32_t bits) {
  const std::uint32_t alignment = in_bytes(bits);
  if (alignment > last_run_alignment_)
    return add_step({.kind = Step::Kind::padding, .unit = alignment}, alignment);
  last_run_size_ = align_up(last_run_size_, alignment);
}

bool BodyLayout::add(const FieldClass& member) {
  align(member.alignment);
  const std::optional<std::uint32_t> size = fixed_size(member);
  places_.push_back({&member, static_cast<std::uint32_t>(steps_.size()), last_run_size_, size});
  if (size) {
    last_run_size_ += *size;
  } else if (member.kind == ClassKind::string && member.encoding == Encoding::utf8) {
    add_step({.kind = Step::Kind::string}, 1);
  } else {
    return add_counted(member);
  }
  return true;
}

bool BodyLayout::add_counted(const FieldClass& member) {
  if (!member.location || member.kind == ClassKind::variant || member.kind == ClassKind::optional)
    return false;
  const auto length = std::find_if(places_.begin(), places_.end(),
                                   [&](const Place& place) { return place.type == member.source; });
  if (length == places_.end() || member.source->is_signed || member.source->reversed_bits)
    return false;
  std::uint32_t unit = 1;
  if (member.kind == ClassKind::array) {
    unit = fixed_size(member.element()).value_or(0);
    if (unit == 0 || unit % in_bytes(member.element().alignment) != 0) return false;
  }
  add_step({.kind = Step::Kind::counted,
            .unit = unit,
            .length_run = length->run,
            .length_offset = length->offset,
            .length_bits = static_cast<std::uint32_t>(member.source->length),
            .length_order = member.source->byte_order()},
           1);
  return true;
}

void BodyLayout::add_step(Step step, std::uint32_t next_alignment) {
  step.run_size = last_run_size_;
  steps_.push_back(step);
  last_run_size_ = 0;
  last_run_alignment_ = next_alignment;
}

std::optional<BitField> BitField::of(const FieldClass& type, std::uint64_t position,
                                     std::endian order) {
  const std::uint64_t end = position % 8 + type.length;
  const bool whole_byte = type.length == 8 && end == 8;
  if (type.kind != ClassKind::integer || type.reversed_bits || end > 64 ||
      (type.byte_order() != order && !whole_byte)) {
    return std::nullopt;
  }
  const std::uint64_t shift = order == std::endian::big ? 64 - end : position % 8;
  return BitField{static_cast<std::uint32_t>(position / 8), static_cast<std::uint32_t>(shift),
                  low_bits(type.length)};
}

HeaderLayout HeaderLayout::compile(const FieldClass* header) {
  HeaderLayout layout;
  if (header == nullptr) return layout;
  layout.alignment = in_bytes(header->alignment);
  const FieldClass* variant = nullptr;
  for_each_class(*header, [&](const FieldClass& type) {
    if (variant == nullptr && type.kind == ClassKind::variant) variant = &type;
    if (type.kind == ClassKind::integer && type.roles != 0) layout.order = type.byte_order();
    layout.phase_mask |= in_bytes(type.alignment) - 1;
  });
  if (layout.phase_mask >= kMostPhases) return {};
  for (std::uint32_t phase = 0; phase <= layout.phase_mask; ++phase) {
    const std::vector<Form> row = compile_row(layout, *header, variant, phase);
    if (phase != 0 && row.size() != layout.forms_per_phase) return {};
    layout.forms_per_phase = row.size();
    layout.forms.insert(layout.forms.end(), row.begin(), row.end());
  }
  return layout;
}

}  // namespace weft::ctf
