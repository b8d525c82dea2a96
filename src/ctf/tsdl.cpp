// The top level of TSDL: the trace, env, clock, stream and event blocks.

#include <functional>

#include "base/error.h"
#include "ctf/metadata.h"
#include "ctf/tsdl_types.h"

namespace weft::ctf {
namespace {

class TsdlParser {
 public:
  explicit TsdlParser(std::string_view text) : lexer_(text), types_(lexer_, metadata_) {}

  Metadata parse() {
    while (!lexer_.at_end()) {
      statement_or_recover();
      metadata_.check_counts();
    }
    if (!order_)
      fail("{}", first_error_.empty() ? "it has no trace block with a byte order" : first_error_);
    // Without its stream block, a trace would be read as if it had no headers.
    if (metadata_.streams.empty() && !metadata_.damage.empty())
      fail("{}", metadata_.damage.front());
    resolve_byte_order();
    return std::move(metadata_);
  }

 private:
  using OnAttribute = std::function<void(const Attribute&)>;
  // Where the type of `key := type;` goes, or null if the key is unknown.
  using FindRoot = std::function<Root*(const std::string& key)>;

  void statement_or_recover() {
    const TsdlLexer start = lexer_;
    try {
      statement();
    } catch (const Error& error) {
      const std::string message = fmt::format("line {}: {}", lexer_.line(), error.what());
      if (types_.over_budget()) fail("{}", message);
      if (first_error_.empty()) first_error_ = message;
      lexer_ = start;
      recover(message);
    }
  }

  // Skips a bad statement. An event keeps its ids and name, so that its records can be reported.
  void recover(const std::string& message) {
    const bool is_event = lexer_.at("event");
    EventClass event{.error = message};
    const bool has_id = skip_statement(event);
    if (is_event && has_id && !lexer_.at_end()) {
      metadata_.events.push_back(std::move(event));
    } else {
      metadata_.damage.push_back(message);
    }
    lexer_.accept(";");
  }

  // Stops at the statement's `;`, or before the next event if its braces do not match.
  bool skip_statement(EventClass& event) {
    bool has_id = false;
    for (std::int64_t depth = 0; !lexer_.at_end() && (depth > 0 || !lexer_.at(";"));) {
      const TsdlLexer before = lexer_;
      depth += lexer_.at("{") - lexer_.at("}");
      const std::string key = lexer_.next().text;
      if (depth > 0 && before.at("event") && lexer_.at("{")) {
        lexer_ = before;
        break;
      }
      if (depth != 1 || !lexer_.accept("=")) continue;
      const Token& value = lexer_.peek();
      if (key == "name") event.name = value.text;
      if (value.kind != Token::Kind::number) continue;
      if (key == "stream_id") event.stream_class = value.number;
      if (key == "id") event.id = value.number;
      has_id |= key == "id";
    }
    return has_id;
  }

  void statement() {
    if (lexer_.accept(";") || types_.accept_declaration()) return;
    if (lexer_.accept("trace")) return trace();
    if (lexer_.accept("env")) return env();
    if (lexer_.accept("clock")) return clock();
    if (lexer_.accept("stream")) return stream();
    if (lexer_.accept("event")) return event();
    if (lexer_.accept("callsite")) return block([](const Attribute&) {});
    lexer_.fail_expecting("a TSDL block or type");
  }

  // Unknown keys are skipped, as the specification asks.
  void block(const OnAttribute& on_attribute, const FindRoot& find_root = {}) {
    const TsdlTypes::NameScope scope(types_);
    lexer_.expect("{");
    while (!lexer_.accept("}")) {
      if (lexer_.accept(";") || types_.accept_declaration()) continue;
      std::string key = lexer_.dotted_name();
      if (lexer_.accept(":=")) {
        FieldClass type = types_.type();
        if (Root* root = find_root ? find_root(key) : nullptr) {
          if (type.kind != FieldClass::Kind::structure) fail("`{}` must be a struct", key);
          type.name.clear();
          *root = std::make_unique<FieldClass>(std::move(type));
        }
      } else {
        lexer_.expect("=");
        on_attribute(Attribute::read(std::move(key), lexer_));
      }
      lexer_.expect(";");
    }
    lexer_.expect(";");
  }

  void trace() {
    block(
        [&](const Attribute& attribute) {
          if (attribute.key == "byte_order") order_ = attribute.as_byte_order();
          if (attribute.key != "uuid") return;
          metadata_.uuid = parse_uuid(attribute.text);
          if (!metadata_.uuid) fail("`{}` is not a UUID", attribute.text);
        },
        [&](const std::string& key) {
          return key == "packet.header" ? &metadata_.packet_header : nullptr;
        });
  }

  void env() {
    block([&](const Attribute& attribute) {
      metadata_.env.push_back({attribute.key, attribute.text, attribute.number.has_value()});
      metadata_.check_counts();
    });
  }

  void clock() {
    ClockClass clock;
    block([&](const Attribute& attribute) {
      const std::string& key = attribute.key;
      if (key == "name") clock.id = clock.name = attribute.text;
      if (key == "uuid") clock.uid = attribute.text;
      if (key == "description") clock.description = attribute.text;
      if (key == "freq") clock.frequency = attribute.as_unsigned();
      if (key == "offset_s") clock.offset_seconds = attribute.as_signed();
      if (key == "offset")
        clock.offset_cycles = attribute.number ? *attribute.number : attribute.as_signed();
      if (key == "absolute") clock.from_unix_epoch = attribute.as_boolean();
    });
    if (clock.id.empty()) fail("a clock has no name");
    if (clock.frequency == 0) fail("the clock `{}` has a frequency of zero", clock.name);
    metadata_.clocks.push_back(std::move(clock));
  }

  void stream() {
    StreamClass stream;
    block(
        [&](const Attribute& attribute) {
          if (attribute.key == "id") stream.id = attribute.as_unsigned();
        },
        [&](const std::string& key) -> Root* {
          if (key == "packet.context") return &stream.packet_context;
          if (key == "event.header") return &stream.event_header;
          return key == "event.context" ? &stream.common_context : nullptr;
        });
    metadata_.streams.push_back(std::move(stream));
  }

  void event() {
    EventClass event;
    block(
        [&](const Attribute& attribute) {
          const std::string& key = attribute.key;
          if (key == "name") event.name = attribute.text;
          if (key == "id") event.id = attribute.as_unsigned();
          if (key == "stream_id") event.stream_class = attribute.as_unsigned();
          if (key == "model.emf.uri") event.uri = attribute.text;
          if (key == "loglevel" && attribute.number) event.log_level = attribute.as_signed();
        },
        [&](const std::string& key) -> Root* {
          if (key == "context") return &event.context;
          return key == "fields" ? &event.payload : nullptr;
        });
    metadata_.events.push_back(std::move(event));
  }

  void resolve_byte_order() {
    const auto resolve = [&](const Root& root) {
      if (!root) return;
      for_each_class(*root,
                     [&](FieldClass& type) { type.order = type.order ? type.order : order_; });
    };
    resolve(metadata_.packet_header);
    for (const StreamClass& stream : metadata_.streams) {
      for (const Root* root :
           {&stream.packet_context, &stream.event_header, &stream.common_context})
        resolve(*root);
    }
    for (const EventClass& event : metadata_.events) {
      resolve(event.context);
      resolve(event.payload);
    }
  }

  TsdlLexer lexer_;
  Metadata metadata_;
  TsdlTypes types_;
  std::optional<std::endian> order_;
  std::string first_error_;
};

}  // namespace

Metadata parse_tsdl(std::string_view text) {
  return TsdlParser(text).parse();
}

}  // namespace weft::ctf
