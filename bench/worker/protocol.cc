#include "bench/worker/protocol.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace opperf::worker {

#define OPPERF_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT
OPPERF_FIELDS(Variation, bits, first, last, is_all_or_none, is_alike, rotates, row_size, draws)
OPPERF_FIELDS(Slot, name, shape, dtype, offset, bytes, position, updated, storage, strides,
              is_weight, record_offset, is_optional, variation)
OPPERF_FIELDS(Parameter, name, type, value)
OPPERF_FIELDS(CaseSpec, op, params, aliases, ctx, whole_call, cold, as_in_a_model, threads, slots,
              all_params, is_random, gradient_needs_forward, guards, records, record_bytes,
              quantity, case_dtypes, problem, weights_seed)
OPPERF_FIELDS(Sampling, warmup_calls, warmup_seconds, samples, least_seconds, most_seconds,
              precision)
OPPERF_FIELDS(Pace, sets, crew, warming)
OPPERF_FIELDS(Keeping, first_record, records, below_ns, draws_one)
OPPERF_FIELDS(Witness, key, record)
OPPERF_FIELDS(Turn, settling, samples, seconds, is_observed, control)
OPPERF_FIELDS(Observation, regions, page_faults, sleeps, allocations, allocated_bytes, copied_bytes)
OPPERF_FIELDS(GraphSpec, path, shapes, forward_only)
OPPERF_FIELDS(Request, version, kind, backward, spec, sampling, turn, pace, keeping, graph, seed,
              question)
OPPERF_FIELDS(Description, libraries, operators, declarations, call_overhead_ns, files, version)
OPPERF_FIELDS(Span, call, backward, name, impl, start_ns, duration_ns)
OPPERF_FIELDS(GraphStep, spans, peak_bytes, is_finite)
OPPERF_FIELDS(GpuNotes, timer, launch_ns, discarded_samples, clock_mhz, memory_mhz,
              knows_throttling, throttled_by)
OPPERF_FIELDS(Reply, status, reason, impl, call_ns, workspace_bytes, stored_elements, tuning_ns,
              amount, samples_ns, calls_per_sample, preempted, waiting_share, pace, gpu, witnesses,
              witnessed_ns, description, step, compile_ns, note, answer, process, observation)

namespace {

using Json = nlohmann::json;

constexpr uint32_t kMostMessageBytes = 256 << 20;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Message>
Message decode(std::string_view text, const char* required) {
  try {
    const Json json = Json::parse(text);
    if (!json.contains(required))
      throw std::runtime_error(std::string("malformed worker message: it has no ") + required);
    for (const char* key : {"status", "kind"}) {
      // As an enum of one byte, 256 would be `ok`.
      if (json.contains(key) && !(json[key].is_number_unsigned() && json[key] <= UINT8_MAX))
        throw std::runtime_error(std::string("malformed worker message: its ") + key +
                                 " is no code");
    }
    return json.get<Message>();
  } catch (const Json::exception& error) {
    throw std::runtime_error(std::string("malformed worker message: ") + error.what());
  }
}

}  // namespace

std::string encode(const Request& request) {
  if (request.kind != Request::Kind::turn) return dump(request);
  // There are thousands of these, and the rest has its defaults.
  return dump({{"version", request.version}, {"kind", request.kind}, {"turn", request.turn}});
}

std::string encode(const Reply& reply) { return dump(reply); }
Reply decode_reply(std::string_view message) { return decode<Reply>(message, "status"); }

Request decode_request(std::string_view message) {
  auto request = decode<Request>(message, "version");
  if (request.version != kProtocolVersion && request.kind != Request::Kind::describe) {
    throw std::runtime_error("the worker speaks protocol " + std::to_string(kProtocolVersion) +
                             ", not " + std::to_string(request.version));
  }
  return request;
}

bool send_message(int socket, std::string_view message) {
  const auto length = static_cast<uint32_t>(message.size());
  std::string framed(reinterpret_cast<const char*>(&length), sizeof(length));
  framed += message;
  for (std::string_view rest = framed; !rest.empty();) {
    const ssize_t count = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) rest.remove_prefix(count);
  }
  return true;
}

bool Inbox::read_from(int socket) {
  std::array<char, 16384> buffer{};
  const ssize_t count = read(socket, buffer.data(), buffer.size());
  if (count > 0) bytes_.append(buffer.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<std::string> Inbox::take_message() {
  uint32_t length = 0;
  if (bytes_.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, bytes_.data(), sizeof(length));
  // No message is that long. Waiting for its end would turn stray bytes into a time-out.
  if (length > kMostMessageBytes) return std::exchange(bytes_, {});
  if (bytes_.size() < sizeof(length) + length) return std::nullopt;
  std::string message = bytes_.substr(sizeof(length), length);
  bytes_.erase(0, sizeof(length) + length);
  return message;
}

}  // namespace opperf::worker
