// Ties each length and selector to the fields that hold it, so that decoding needs no names.

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ctf/limits.h"
#include "ctf/metadata.h"
#include "ctf/tagged_text.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;
using Targets = std::vector<FieldClass*>;

std::string spell(const Location& location) {
  std::string text;
  for (const auto& step : location.path) text += (text.empty() ? "" : ".") + step.value_or("..");
  return text;
}

class Linker {
 public:
  explicit Linker(bool selects_by_label) : selects_by_label_(selects_by_label) {}

  void start_stream() { next_slot_[1] = kTraceSlots; }
  void start_event() { next_slot_[2] = kStreamSlots; }
  std::size_t event_slots_end() const { return next_slot_[2]; }

  // Links a scope, which later ones may then refer to. Returns whether it needs the event header.
  bool link(Scope scope, const Root& root) {
    scope_ = scope;
    roots_[static_cast<int>(scope)] = root.get();
    refers_to_header_ = false;
    path_.clear();
    if (root) visit(*root);
    return refers_to_header_;
  }

 private:
  void visit(FieldClass& type) {
    path_.push_back(&type);
    if (type.kind == ClassKind::variant && !type.location)
      fail("the variant `{}` has no tag", type.name);
    if (type.location) resolve(type);
    for (FieldClass& child : type.children) visit(child);
    path_.pop_back();
  }

  void resolve(FieldClass& type) {
    Scope scope = type.location->origin.value_or(scope_);
    const Targets targets = find_targets(*type.location, scope);
    if (targets.empty()) {
      fail("`{}` depends on `{}`, which is no earlier field", type.name, spell(*type.location));
    }
    for (const FieldClass* target : targets) {
      if (target->is_integer() ||
          (target->kind == ClassKind::boolean && type.kind == ClassKind::optional))
        continue;
      fail("`{}` depends on `{}`, which is not an integer", type.name, target->name);
    }
    refers_to_header_ |= scope == Scope::event_header;
    type.source = targets.front();
    type.source_slot = slot_for(targets, scope);
    if (type.kind == ClassKind::variant && selects_by_label_) select_by_label(type);
    if (type.source->kind == ClassKind::boolean) type.children.front().selected_by = {{1, 1}};
  }

  Targets find_targets(const Location& location, Scope& scope) {
    if (location.origin) {
      FieldClass* root = scope <= scope_ ? roots_[static_cast<int>(scope)] : nullptr;
      return root != nullptr ? follow({root}, location) : Targets();
    }
    Targets structures;
    std::copy_if(path_.begin(), path_.end() - 1, std::back_inserter(structures),
                 [](const FieldClass* type) { return type->kind == ClassKind::structure; });
    if (!location.search_outward) return follow(structures, location);
    for (; !structures.empty(); structures.pop_back()) {
      if (Targets targets = follow(structures, location); !targets.empty()) return targets;
    }
    // The specification also allows a bare name from an earlier scope.
    for (int earlier = static_cast<int>(scope_) - 1; earlier >= 0; --earlier) {
      scope = static_cast<Scope>(earlier);
      if (roots_[earlier] == nullptr) continue;
      if (Targets targets = follow({roots_[earlier]}, location); !targets.empty()) return targets;
    }
    return {};
  }

  // Starts in the last of `structures`, each of which contains the next.
  Targets follow(Targets structures, const Location& location) {
    std::vector<std::string_view> names;
    for (const auto& step : location.path) {
      if (step) {
        names.push_back(*step);
      } else if (!names.empty()) {
        names.pop_back();
      } else if (structures.size() > 1) {
        structures.pop_back();
      } else {
        return {};
      }
    }
    Targets targets;
    descend(*structures.back(), names, targets);
    return targets;
  }

  void descend(FieldClass& type, std::span<const std::string_view> names, Targets& targets) {
    if (++steps_ > kMostLinkSteps)
      fail("finding the lengths and tags takes more than the limit of {} steps", kMostLinkSteps);
    if (&type == path_.back()) return;
    // The child that is being decoded when the dependent field is, if there is one.
    const auto open = std::find(path_.begin(), path_.end(), &type);
    FieldClass* current = open == path_.end() ? nullptr : open[1];
    if (type.kind == ClassKind::structure) {
      FieldClass* member = names.empty() ? nullptr : find_member(type, names.front(), current);
      if (member != nullptr) descend(*member, names.subspan(1), targets);
    } else if (current != nullptr) {
      if (selects_by_label_ && !names.empty() && current->name == names.front())
        names = names.subspan(1);
      descend(*current, names, targets);
    } else if (type.kind == ClassKind::variant || type.kind == ClassKind::optional) {
      // TSDL names the option; CTF 2 means whichever was selected.
      FieldClass* named = selects_by_label_ && !names.empty() ? type.find(names.front()) : nullptr;
      if (named != nullptr) return descend(*named, names.subspan(1), targets);
      for (FieldClass& option : type.children) descend(option, names, targets);
    } else if (names.empty()) {
      targets.push_back(&type);
    }
  }

  // Searches backwards, since a length nearly always comes just before its array.
  FieldClass* find_member(FieldClass& structure, std::string_view name, FieldClass* last) {
    std::size_t count =
        last != nullptr ? last - structure.children.data() + 1 : structure.children.size();
    for (; count > 0; --count, ++steps_) {
      if (structure.children[count - 1].name == name) return &structure.children[count - 1];
    }
    return nullptr;
  }

  std::uint16_t slot_for(const Targets& targets, Scope scope) {
    if (const auto found = slots_.find(targets); found != slots_.end()) return found->second;
    const int owner = (scope > Scope::packet_header) + (scope > Scope::common_context);
    constexpr std::size_t kBounds[] = {0, kTraceSlots, kStreamSlots, kSlots};
    if (next_slot_[owner] == kBounds[owner + 1]) {
      fail("more fields are lengths or tags than the limit of {}",
           kBounds[owner + 1] - kBounds[owner]);
    }
    const auto slot = static_cast<std::uint16_t>(next_slot_[owner]++);
    for (FieldClass* target : targets) target->saves_to.push_back(slot);
    slots_.emplace(targets, slot);
    return slot;
  }

  void select_by_label(FieldClass& variant) {
    if (!variant.source->mappings) fail("the tag of `{}` is not an enumeration", variant.name);
    std::unordered_map<std::string_view, const Mapping*> labels;
    for (const Mapping& mapping : *variant.source->mappings) {
      labels.emplace(mapping.label, &mapping);
      steps_ += 16 * mapping.ranges.size();
    }
    for (FieldClass& option : variant.children) {
      auto found = labels.find(option.name);
      // Some writers escape the option's name and not the label.
      if (found == labels.end()) found = labels.find(option.shown_name());
      if (found != labels.end()) option.selected_by = found->second->ranges;
    }
  }

  bool selects_by_label_;
  FieldClass* roots_[kScopes] = {};
  Scope scope_ = Scope::packet_header;
  Targets path_;  // from the root to the field being linked
  std::size_t next_slot_[3] = {};
  std::map<Targets, std::uint16_t> slots_;
  std::uint64_t steps_ = 0;
  bool refers_to_header_ = false;
};

// babeltrace2 leaves out fields that only steer decoding, and what holds nothing else.
void mark_shown(FieldClass& type) {
  for (FieldClass& child : type.children) mark_shown(child);
  if (type.children.empty()) {
    type.shown = ((type.roles & kFormatRoles) == 0 && type.clock.empty()) || !type.saves_to.empty();
    return;
  }
  for (std::size_t i = 0; i < type.children.size(); ++i) {
    FieldClass& child = type.children[i];
    if (child.meaning == FieldClass::Meaning::hidden && is_text_tag(type, i)) child.shown = false;
  }
  type.shown = std::any_of(type.children.begin(), type.children.end(),
                           [](const FieldClass& child) { return child.shown; });
  if (type.shown && type.kind == ClassKind::variant) {
    for (FieldClass& option : type.children) option.shown = true;
  }
}

void link_events(Linker& linker, Metadata& metadata, StreamClass& stream) {
  std::unordered_set<std::uint64_t> ids;
  std::erase_if(stream.events, [&](const EventClass* event) {
    if (ids.insert(event->id).second) return false;
    metadata.warnings.push_back(
        fmt::format("two events have the id {}; the first is used", event->id));
    return true;
  });
  for (const EventClass* listed : stream.events) {
    EventClass& event = metadata.events[listed - metadata.events.data()];
    try {
      linker.start_event();
      event.refers_to_header = linker.link(Scope::specific_context, event.context);
      event.refers_to_header |= linker.link(Scope::payload, event.payload);
      event.slots_end = linker.event_slots_end();
    } catch (const Error& error) {
      if (event.error.empty()) event.error = error.what();
    }
    if (event.context) mark_shown(*event.context);
    if (event.payload) mark_shown(*event.payload);
  }
}

}  // namespace

void link(Metadata& metadata) {
  Linker linker(metadata.version == 1);
  linker.link(Scope::packet_header, metadata.packet_header);
  for (StreamClass& stream : metadata.streams) {
    if (!stream.clock.empty() && metadata.find_clock(stream.clock) == nullptr) {
      metadata.warnings.push_back(fmt::format(
          "the clock `{}` is not declared; it is taken to count nanoseconds", stream.clock));
      metadata.clocks.push_back({.id = stream.clock, .name = stream.clock});
    }
    linker.start_stream();
    linker.link(Scope::packet_context, stream.packet_context);
    linker.link(Scope::event_header, stream.event_header);
    stream.refers_to_header = linker.link(Scope::common_context, stream.common_context);
    link_events(linker, metadata, stream);
    if (stream.packet_context) mark_shown(*stream.packet_context);
    if (stream.common_context) mark_shown(*stream.common_context);
  }
}

}  // namespace weft::ctf
