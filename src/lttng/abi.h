#pragma once

#include <cstddef>
#include <cstdint>

#define WEFT_LTTNG_API extern "C" __attribute__((visibility("default")))

// The structures that a program built against LTTng-UST 2.13 shares with the library, as
// <lttng/ust-events.h> and its neighbours lay them out. Declared here, they make weft's build
// independent of LTTng's. tests/test_lttng.py holds them to the real headers.
namespace weft::lttng::abi {

inline constexpr std::uint32_t kProviderMajor = 3;
inline constexpr int kDefaultLevel = 13;

enum class Kind : std::uint32_t { integer, string, real, dynamic, enumeration, array, sequence };

// The start of each of the types below.
struct Type {
  Kind kind;
  std::uint32_t struct_size;
};

struct Integer : Type {
  unsigned bits;
  unsigned short alignment;
  unsigned is_signed : 1;
  unsigned is_reversed : 1;
  unsigned base;
};

struct Real : Type {
  unsigned exponent_bits;
  unsigned mantissa_bits;
};

struct Label {
  struct Value {
    std::uint64_t bits;
    unsigned is_signed : 1;
  };
  static constexpr unsigned kFollowsLast = 1;

  std::uint32_t struct_size;
  Value first, last;
  const char* name;
  unsigned options;
};

struct Labels {
  std::uint32_t struct_size;
  const char* name;
  const Label* const* labels;
  unsigned count;
};

struct Enumeration : Type {
  const Labels* labels;
  const Type* container;
};

struct Array : Type {
  const Type* element;
  unsigned length;
  unsigned alignment;
  unsigned encoding;  // 0 unless it is text
};

struct Sequence : Type {
  const char* length_name;  // null: the field before it
  const Type* element;
  unsigned alignment;
  unsigned encoding;
};

struct Field {
  std::uint32_t struct_size;
  const char* name;
  const Type* type;
  unsigned is_only_for_filters : 1;
};

using Callback = void (*)();

struct EventClass {
  std::uint32_t struct_size;
  const Field* const* fields;
  std::size_t field_count;
  Callback callback;  // takes an EventCommon and the tracepoint's arguments, and uses Operations
  const char* signature;
};

struct Provider;

struct EventDescription {
  std::uint32_t struct_size;
  const char* name;
  const Provider* provider;
  const EventClass* event_class;
  const int* const* level;  // or null
};

struct Provider {
  std::uint32_t struct_size;
  const char* name;
  const EventDescription* const* events;
  unsigned event_count;
  std::uint32_t major;
  std::uint32_t minor;
};

struct Probe {
  Callback callback;  // null ends the list
  void* data;
};

// What tracepoint() tests and calls. It may be in another file than its provider.
struct Tracepoint {
  std::uint32_t struct_size = sizeof(Tracepoint);
  const char* provider_name = nullptr;
  const char* event_name = nullptr;
  int is_on = 0;
  const Probe* probes = nullptr;
  int* provider_reference = nullptr;
  const char* signature = nullptr;
};

// One event on its way, on the callback's stack. The callback reads none of it back, so from
// `reserve` on the last three words are the library's to use.
struct Context {
  std::uint32_t struct_size;
  void* recorder;
  std::size_t size;  // of the payload as LTTng would store it
  int alignment;
  union {
    std::uint64_t high;
    std::uint8_t* start;
  };
  union {
    std::uint64_t low;
    std::uint8_t* next;
  };
};

// The callback calls `reserve`, then one of the last three for each field, then `commit`.
struct Operations {
  std::uint32_t struct_size = sizeof(Operations);
  void* unused = nullptr;
  int (*reserve)(Context*);
  void (*commit)(Context*);
  void (*write)(Context*, const void* data, std::size_t size, std::size_t alignment);
  void (*write_string)(Context*, const char* text, std::size_t size_with_nul);
  void (*write_padded_text)(Context*, const char* text, std::size_t size);
};

struct Session {
  std::uint32_t struct_size = sizeof(Session);
  void* unused = nullptr;
  int is_active = 1;
};

struct ChannelCommon {
  std::uint32_t struct_size = sizeof(ChannelCommon);
  void* unused = nullptr;
  int kind = 0;
  void* child = nullptr;
  int is_enabled = 1;
  const Session* session;
};

struct Channel {
  std::uint32_t struct_size = sizeof(Channel);
  const ChannelCommon* common;
  void* unused = nullptr;
  const Operations* operations;
};

struct EventCommon {
  std::uint32_t struct_size = sizeof(EventCommon);
  void* unused = nullptr;
  int kind = 0;  // it is recorded, and does not notify
  void* recorder = nullptr;
  int is_enabled = 1;
  int has_filter = 0;
  Callback filter = nullptr;
};

struct Recorder {
  std::uint32_t struct_size = sizeof(Recorder);
  EventCommon* common = nullptr;
  void* unused = nullptr;
  const Channel* channel = nullptr;
};

}  // namespace weft::lttng::abi
