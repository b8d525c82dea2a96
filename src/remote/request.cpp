#include "remote/request.h"

#include "remote/packing.h"
#include "remote/request_check.h"

namespace weft::remote {

template <class Archive>
void fields(Archive& archive, SaveOn& it) {
  archive(it.span, it.longer_than_ns);
}

template <class Archive>
void fields(Archive& archive, ftrace::EventRequest& it) {
  archive(it.pattern, it.excluded, it.optional, it.filter, it.triggers);
}

template <class Archive>
void fields(Archive& archive, ftrace::BufferSettings& it) {
  archive(it.name, it.events, it.tracer, it.functions, it.skipped_functions, it.trace_options,
          it.function_stacks, it.pids, it.cpu_mask, it.size_kb, it.subbuf_kb);
}

template <class Archive>
void fields(Archive& archive, Request& it) {
  archive(it.clock, it.insists_on_clock, it.is_live, it.attach);
  ProgramOptions& program = it.program;
  archive(program.includes, program.excludes, program.save_on, program.per_thread,
          program.when_full, program.memory);
  KernelOptions& kernel = it.kernel;
  archive(kernel.top_level, kernel.priority, kernel.interval_us, kernel.file.all_formats);
  ftrace::Settings& settings = kernel.ftrace;
  archive(settings.buffers, settings.ignore_missing_events, settings.follow_children,
          settings.graph_functions, settings.max_graph_depth);
}

std::string encode_request(const Request& request) {
  const ProgramOptions& program = request.program;
  Packer out;
  out(request, !program.first_release_types, program.watches, program.filters, program.keeps);
  if (program.level) out(program.level);
  return std::string(as_text(out.bytes()));
}

Request decode_request(Bytes payload) {
  Unpacker in(payload);
  auto request = in.read<Request>();
  request.program.first_release_types = in.at_end() || !in.read<bool>();
  request.program.watches = !in.at_end() && in.read<bool>();
  if (!in.at_end()) in(request.program.filters, request.program.keeps);
  if (!in.at_end()) in(request.program.level);
  const ring::WhenFull mode = request.program.when_full;
  if (!is_clock_name(request.clock) ||
      (mode != ring::WhenFull::discard && mode != ring::WhenFull::block &&
       mode != ring::WhenFull::overwrite))
    fail("the request makes no sense");
  check_from_peer(request.program);
  check_from_peer(request.kernel);
  return request;
}

}  // namespace weft::remote
