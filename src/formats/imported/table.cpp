#include "formats/imported/table.h"

#include <algorithm>
#include <array>
#include <forward_list>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "base/word.h"
#include "event/final_loss.h"

namespace weft::imported {
namespace {

// Each field has a slot of eight bytes. That of a text is a reference: where it is, and its size.
constexpr std::uint32_t kSlotSize = 8;
constexpr int kOffsetBits = 39;
constexpr std::uint64_t kInFile = std::uint64_t{1} << 63;

bool is_by_reference(Value::Type type) {
  return type == Value::Type::text || type == Value::Type::compound;
}

std::int64_t moved(std::int64_t ts, std::int64_t offset) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(ts) + offset);
}

// A name that a filter can spell, and that is not among `taken`.
std::string plain_name(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(
      name, [](char c) { return !is_word_character(c); }, '_');
  if (name.empty()) name.push_back('_');
  std::string unique = name;
  for (int copy = 2; !taken.insert(unique).second; ++copy)
    unique = fmt::format("{}_{}", name, copy);
  return unique;
}

[[noreturn]] void refuse_more(const std::string& path, std::size_t most, std::string_view what) {
  fail("{} has more than {} {}, which is weft's limit\nRead a part of it.", path, most, what);
}

}  // namespace

Value number_or_text(std::string_view text) {
  if (const auto number = whole_number<std::int64_t>(text)) return signed_value(*number);
  if (const auto number = whole_number<std::uint64_t>(text))
    return {Value::Type::unsigned_integer, *number};
  const auto real = whole_number<double>(text);
  return real ? Value{Value::Type::real64, std::bit_cast<std::uint64_t>(*real)} : text_value(text);
}

class Table::StoredType final : public EventType {
 public:
  explicit StoredType(const Table& table) : table_(table) {}

  void visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const override {
    if (field.type != Value::Type::compound) return EventType::visit_field(event, field, visitor);
    const std::string_view bytes = text_of(event, field);
    visitor.begin_array(field.name);
    for (std::size_t at = 0; at + kSlotSize <= bytes.size(); at += kSlotSize)
      visitor.scalar("", {field.element, load<std::uint64_t>(bytes.data() + at)});
    visitor.end_array();
  }

  bool write_body(const Event& event, BodyStyle, TextBuffer& out) const override {
    if (table_.traits.prints_as_ftrace) out.append(table_.kept(event.detail));
    return table_.traits.prints_as_ftrace;
  }

  std::uint32_t size = 0;

 private:
  std::string_view text_of(const Event& event, const Field& field) const {
    return table_.kept(load<std::uint64_t>(event.data + field.offset));
  }
  Value decode_field(const Event& event, const Field& field, std::string&) const override {
    if (field.role == Field::Role::span_id) return {field.type, event.detail};
    return field.type == Value::Type::text ? text_value(text_of(event, field)) : Value{field.type};
  }

  const Table& table_;
};

class Table::RowSource final : public Source {
 public:
  RowSource(const Table& table, std::size_t begin, std::size_t end, std::int64_t offset)
      : table_(table), begin_(begin), end_(end), offset_(offset), next_(begin) {}

  bool read(Batch& batch, std::size_t limit) override {
    batch.events.clear();
    losses_.reset();
    for (const std::size_t row : std::exchange(open_gaps_, {}))
      batch.events.push_back(loss_of(table_.rows_[row]));
    const std::size_t count = std::min(std::max<std::size_t>(limit, 1), end_ - next_);
    for (const Row& row : table_.rows_.subspan(next_, count)) {
      if (row.type == kLossType) [[unlikely]] {
        batch.events.push_back(loss_of(row));
        continue;
      }
      const StoredType& type = *table_.own_types_[row.type];
      batch.events.push_back({moved(row.ts, offset_), &type, &table_.lanes_[row.lane].packet,
                              table_.bytes_ + row.fields, type.size, row.tid, row.detail});
    }
    next_ += count;
    batch.storage = losses_;
    return !batch.events.empty();
  }

  // The last event stays, for one who asks when the stream ends. So do the gaps that last until
  // then.
  void seek(std::int64_t ts) override {
    const auto is_early = [&](std::int64_t time) { return moved(time, offset_) < ts; };
    const auto rows = table_.rows_.subspan(begin_, end_ - begin_ - 1);
    next_ = begin_ + (std::ranges::partition_point(rows, is_early, &Row::ts) - rows.begin());
    open_gaps_.clear();
    for (auto row = std::ranges::lower_bound(table_.losses_, begin_);
         row != table_.losses_.end() && *row < next_; ++row) {
      const Gap gap = table_.gap_of(table_.rows_[*row]);
      if (gap.is_final || !is_early(gap.until)) open_gaps_.push_back(*row);
    }
  }

  std::uint64_t bytes_total() const override { return (end_ - begin_) * sizeof(Row); }
  std::uint64_t bytes_done() const override { return (next_ - begin_) * sizeof(Row); }

 private:
  Event loss_of(const Row& row) {
    const Gap gap = table_.gap_of(row);
    if (!losses_) losses_ = std::make_shared<std::forward_list<Loss>>();
    losses_->push_front(
        {table_.lanes_[row.lane].packet, gap.count, gap.reason, moved(gap.until, offset_)});
    Event event = make_loss_event(moved(row.ts, offset_), losses_->front());
    if (gap.is_final) mark_as_final(event);
    return event;
  }

  const Table& table_;
  const std::size_t begin_;
  const std::size_t end_;
  const std::int64_t offset_;
  std::size_t next_;
  std::vector<std::size_t> open_gaps_;
  std::shared_ptr<std::forward_list<Loss>> losses_;  // of the last batch
};

Table::Table(std::string file_path, std::shared_ptr<const TextFile> file, const Traits& own_traits)
    : file_(std::move(file)) {
  path = std::move(file_path);
  traits = own_traits;
  traits.gaps = Traits::Gaps::stated;
  traits.mixes_cpus = true;
  // So that a loss can come before every event.
  spilled_bytes_.append(bytes_of(std::string(kSlotSize, '\0')));
}

Table::~Table() = default;

NameId Table::name_id(std::string_view name) {
  if (const auto known = name_ids_.find(name); known != name_ids_.end()) return known->second;
  if (names_.size() == kMostTypes) refuse_more(path, kMostTypes, "different names");
  names_.push_back({std::string(name)});
  return name_ids_[names_.back().text] = names_.size() - 1;
}

LaneId Table::lane_id(std::string_view instance, std::int32_t cpu) {
  const auto [place, is_new] = lane_ids_.try_emplace({std::string(instance), cpu}, lanes_.size());
  if (!is_new) return place->second;
  if (lanes_.size() == kMostLanes) refuse_more(path, kMostLanes, "CPUs in all its buffers");
  const Domain domain = traits.has_kernel_tasks() ? Domain::kernel : Domain::user;
  Lane& lane = lanes_.emplace_back(Lane{{this, cpu, domain, std::string(instance)}});
  lane.packet.stream = &lane.stream;
  cpu_count = std::max<std::uint32_t>(cpu_count, cpu + 1);
  if (!instance.empty() && std::ranges::count(instances, instance) == 0)
    instances.emplace_back(instance);
  return place->second;
}

void Table::check_threads(std::size_t count) const {
  if (count > kMostThreads) refuse_more(path, kMostThreads, "threads");
}

void Table::count_fields(std::size_t more) {
  field_count_ += more;
  if (field_count_ > kMostFieldsInAll)
    refuse_more(path, kMostFieldsInAll, "fields in all its kinds of event");
}

std::uint32_t Table::shape_of(std::span<const NamedValue> values) {
  key_.clear();
  for (const NamedValue& given : values) {
    const auto head = static_cast<std::uint32_t>(given.name.size() << 8 |
                                                 static_cast<std::uint8_t>(given.value.type));
    key_.append(reinterpret_cast<const char*>(&head), sizeof head).append(given.name);
  }
  const auto [place, is_new] = shape_ids_.try_emplace(key_, shapes_.size());
  if (!is_new) return place->second;
  if (shapes_.size() == kMostTypes) refuse_more(path, kMostTypes, "kinds of event");
  count_fields(values.size());
  Shape& shape = shapes_.emplace_back();
  for (const auto& [name, value, role] : values) {
    const auto place_in_shape = static_cast<std::uint32_t>(shape.size());
    Field& field = shape.emplace_back(Field{std::string(name), value.type, role});
    field.width = is_by_reference(value.type) ? 0 : kSlotSize;
    field.offset = place_in_shape * kSlotSize;
    field.index = place_in_shape;
    if (value.type == Value::Type::compound) field.element = static_cast<Value::Type>(value.bits);
  }
  return place->second;
}

StoredFields Table::store(NameId name, std::span<const NamedValue> values) {
  if (values.empty()) return {};
  values = values.first(std::min(values.size(), kMostFields));
  std::uint32_t& shape = names_[name].last_shape;
  const auto fits = [](const NamedValue& given, const Field& field) {
    return given.value.type == field.type && given.name == field.name;
  };
  if (!std::ranges::equal(values, shapes_[shape], fits)) shape = shape_of(values);
  std::uint64_t slots[kMostFields];
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Value& value = values[i].value;
    slots[i] = is_by_reference(value.type) ? keep(value.text) : value.bits;
  }
  const StoredFields stored{spilled_bytes_.size(), shape};
  spilled_bytes_.append({reinterpret_cast<const std::uint8_t*>(slots), values.size() * kSlotSize});
  return stored;
}

std::uint64_t Table::keep(std::string_view text) {
  text = text.substr(0, kLongestText);
  const std::uint64_t size = std::uint64_t{text.size()} << kOffsetBits;
  const std::uint64_t in_file = reinterpret_cast<std::uintptr_t>(text.data()) -
                                reinterpret_cast<std::uintptr_t>(file_->text().data());
  if (in_file < file_->text().size() && in_file >> kOffsetBits == 0)
    return kInFile | size | in_file;
  const std::uint64_t offset = spilled_bytes_.size();
  if (offset >> kOffsetBits != 0)
    refuse_more(path, std::size_t{1} << kOffsetBits, "bytes of fields");
  spilled_bytes_.append(bytes_of(text));
  return size | offset;
}

std::string_view Table::kept(std::uint64_t reference) const {
  const char* base =
      (reference & kInFile) != 0 ? file_->text().data() : reinterpret_cast<const char*>(bytes_);
  return {base + reference % (std::uint64_t{1} << kOffsetBits),
          reference >> kOffsetBits & kLongestText};
}

std::uint64_t Table::keep(const Gap& gap) {
  return keep({reinterpret_cast<const char*>(&gap), sizeof gap});
}

Gap Table::gap_of(const Row& loss) const {
  std::array<char, sizeof(Gap)> bytes{};
  kept(loss.detail).copy(bytes.data(), bytes.size());
  return std::bit_cast<Gap>(bytes);
}

std::uint32_t Table::add_type(const Entry& entry) {
  if (types_.size() == kMostTypes) refuse_more(path, kMostTypes, "kinds of event");
  StoredType& type = *own_types_.emplace_back(std::make_unique<StoredType>(*this));
  type.name = names_[entry.name].text;
  type.label = type.name.substr(traits.prints_as_ftrace ? type.name.find(':') + 1 : 0);
  type.kind = entry.kind;
  type.index = types_.size();
  type.fields = shapes_[entry.fields.shape];
  type.size = type.fields.size() * kSlotSize;
  count_fields(type.fields.size());
  std::set<std::string> taken;
  if (entry.has_id) taken.insert("span_id");
  for (Field& field : type.fields) field.name = plain_name(std::move(field.name), taken);
  if (entry.has_id) {
    type.fields.push_back({.name = "span_id",
                           .type = Value::Type::unsigned_integer,
                           .role = Field::Role::span_id,
                           .index = static_cast<std::uint32_t>(type.fields.size())});
  }
  types_.push_back(&type);
  return type.index;
}

void Table::add_row(const Row& row) {
  spilled_rows_.append({reinterpret_cast<const std::uint8_t*>(&row), sizeof row});
}

void Table::add(const Entry& entry) {
  const std::uint64_t key = std::uint64_t{entry.name} << 32 | entry.fields.shape << 4 |
                            static_cast<unsigned>(entry.kind) << 1 | (entry.has_id ? 1 : 0);
  const std::uint32_t type = type_ids_.get(key, [&] { return add_type(entry); });
  add_row({entry.ts, entry.fields.offset, entry.lane, entry.detail, type, entry.tid});
}

void Table::add_loss(std::int64_t ts, LaneId lane, std::uint64_t kept_gap, std::uint64_t after) {
  add_row({ts, after + 1, lane, kept_gap, kLossType, kNoThread});
}

void Table::finish(Order order) {
  const std::span<std::uint8_t> bytes = spilled_rows_.finish();
  const std::span rows(reinterpret_cast<Row*>(bytes.data()), bytes.size() / sizeof(Row));
  const auto is_before = [](const Row& a, const Row& b) {
    if (a.ts != b.ts) return a.ts < b.ts;
    return a.fields != b.fields ? a.fields < b.fields : a.detail < b.detail;
  };
  if (order == Order::by_time && !std::ranges::is_sorted(rows, is_before))
    std::ranges::sort(rows, is_before);
  rows_ = rows;
  bytes_ = spilled_bytes_.finish().data();
  std::vector<bool> has_started(lanes_.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (!has_started[rows[at].lane]) starts_.push_back(at);
    has_started[rows[at].lane] = true;
    if (rows[at].type == kLossType) losses_.push_back(at);
  }
}

// Times in text are coarse, so only the file says in which order two CPUs' events came. Each source
// is therefore a stretch of all the rows. It begins where a stream does, which lets a reader see
// all the streams in the sources' first events.
std::vector<std::unique_ptr<Source>> Table::open_sources(const TimeOptions& time) const {
  std::vector<std::unique_ptr<Source>> sources;
  sources.reserve(starts_.size());
  for (std::size_t i = 0; i < starts_.size(); ++i) {
    const std::size_t end = i + 1 < starts_.size() ? starts_[i + 1] : rows_.size();
    sources.push_back(
        std::make_unique<RowSource>(*this, starts_[i], end, time.raw ? 0 : time.offset));
  }
  return sources;
}

std::string Table::describe() const {
  return fmt::format("{}\n  {} events of {} kinds; losses: {}\n", summary,
                     rows_.size() - losses_.size(), types_.size(), losses_.size());
}

std::optional<std::int64_t> Table::time_of(std::uint64_t raw, const TimeOptions& time) const {
  return moved(static_cast<std::int64_t>(raw), time.raw ? 0 : time.offset);
}

std::string_view Table::symbol_at(std::uint64_t address) const {
  const auto found = symbols.find(address);
  return found != symbols.end() ? std::string_view(found->second) : std::string_view();
}

}  // namespace weft::imported
