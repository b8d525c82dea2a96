#include "output/perfetto/annotations.h"

#include <deque>

#include "output/field_list.h"

namespace weft::perfetto {
namespace {

void add_value(Message& annotation, const Value& value) {
  switch (value.type) {
    case Value::Type::boolean:
      return annotation.add_integer(DebugAnnotation::bool_value, value.bits != 0);
    case Value::Type::signed_integer:
      return annotation.add_integer(DebugAnnotation::int_value, value.as_signed());
    case Value::Type::unsigned_integer:
      return annotation.add_integer(DebugAnnotation::uint_value, value.bits);
    case Value::Type::pointer:
      return annotation.add_integer(DebugAnnotation::pointer_value, value.bits);
    case Value::Type::real32:
    case Value::Type::real64:
      return annotation.add_double(DebugAnnotation::double_value, value.as_real());
    case Value::Type::text:
      return annotation.add_text(DebugAnnotation::string_value, value.text);
    default:
      TextBuffer text;
      append_value(text, value, Notation::text);
      return annotation.add_text(DebugAnnotation::string_value, text.view());
  }
}

// Perfetto has no empty arrays or dictionaries, so those become the texts [] and {}.
class CompoundAnnotator final : public FieldVisitor {
 public:
  explicit CompoundAnnotator(Message& annotation) : outermost_(annotation) {}
  ~CompoundAnnotator() override {
    while (!nested_.empty()) nested_.pop_back();
  }

  void scalar(std::string_view name, const Value& value) override {
    add_value(begin_item(name), value);
    end_item();
  }
  void begin_array(std::string_view name) override { open(name, true); }
  void end_array() override { close(); }
  void begin_structure(std::string_view name) override { open(name, false); }
  void end_structure() override { close(); }

  bool wrote_nothing() const { return wrote_nothing_; }

 private:
  struct Level {
    bool is_array;
    bool is_empty = true;
  };

  Message& current() { return nested_.empty() ? outermost_ : nested_.back(); }

  Message& begin_item(std::string_view name) {
    wrote_nothing_ = false;
    if (levels_.empty()) return outermost_;
    Level& level = levels_.back();
    level.is_empty = false;
    Message& item = nested_.emplace_back(
        current(), level.is_array ? DebugAnnotation::array_values : DebugAnnotation::dict_entries);
    if (!level.is_array) item.add_text(DebugAnnotation::name, name);
    return item;
  }
  void end_item() {
    if (!nested_.empty()) nested_.pop_back();
  }
  void open(std::string_view name, bool is_array) {
    begin_item(name);
    levels_.push_back({is_array});
  }
  void close() {
    const Level level = levels_.back();
    levels_.pop_back();
    if (level.is_empty) add_value(current(), text_value(level.is_array ? "[]" : "{}"));
    end_item();
  }

  Message& outermost_;
  std::deque<Message> nested_;  // each refers to the one before, and must close first
  std::vector<Level> levels_;
  bool wrote_nothing_ = true;
};

}  // namespace

void annotate(Message& track_event, std::string_view name, const Value& value) {
  Message annotation(track_event, TrackEvent::debug_annotations);
  annotation.add_text(DebugAnnotation::name, name);
  add_value(annotation, value);
}

Annotator::Annotator(const EventType& type, Sequence& sequence) {
  for (const Field& field : type.fields) {
    const bool is_id = field.role == Field::Role::span_id && type.kind == Kind::begin;
    if (field.role != Field::Role::payload && !is_id) continue;
    steps_.push_back({&field, sequence.intern(InternedData::debug_annotation_names, field.name)});
  }
}

void Annotator::write(const Event& event, Message& track_event) {
  for (const Step& step : steps_) {
    Message annotation(track_event, TrackEvent::debug_annotations);
    annotation.add_integer(DebugAnnotation::name_iid, step.name);
    const Value value = event.type->read(event, *step.field, scratch_);
    if (value.type != Value::Type::compound) {
      add_value(annotation, value);
      continue;
    }
    CompoundAnnotator compound(annotation);
    event.type->visit_field(event, *step.field, compound);
    if (compound.wrote_nothing()) add_value(annotation, {});
  }
}

}  // namespace weft::perfetto
