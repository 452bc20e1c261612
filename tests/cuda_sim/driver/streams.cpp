// Streams and events. Work runs only when the host waits for it, or for something that follows it.
#include <algorithm>
#include <chrono>
#include <utility>

#include "driver/state.h"

namespace sim {
namespace {

bool is_legacy(const Stream& stream) { return driver().contexts[stream.context].legacy_stream == stream.id; }

void perform(const Work& work) {
  const auto context = driver().contexts.find(work.context);
  if (!work.action || context == driver().contexts.end() || (context->second.fault && !work.survives_fault)) return;
  try {
    work.action();
  } catch (const Fault& fault) {
    driver().last_fault = context->second.fault.emplace(fault);
  }
}

// The first poll of pending work finds it unfinished, and the second lets it run, so that polling loops end.
void poll(Id work, Id context) {
  const auto pending = driver().pending.find(work);
  if (pending != driver().pending.end() && !std::exchange(pending->second.polled, true)) {
    throw Fault{CUDA_ERROR_NOT_READY, "the work is pending"};
  }
  complete(work);
  check_healthy(context);
}

// The work that a wait on the stream is for.
Id end_of(Stream& stream) {
  if (stream.capture) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
  forbid_during_capture();
  const bool follows_others = is_legacy(stream) && !driver().contexts[stream.context].blocking_work.empty();
  return follows_others ? enqueue(stream, {}) : stream.last;
}

Event& find_event(CUevent handle) { return find(driver().events, handle, "event"); }

Event& waitable_event(CUevent handle) {
  Event& event = find_event(handle);
  if (event.capture) invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
  forbid_during_capture();
  return event;
}

void wait_for_captured(Stream& stream, const Event& event) {
  require(!event.capture->ended, CUDA_ERROR_INVALID_VALUE, "the event was recorded in a capture that has ended");
  if (is_legacy(stream)) {
    invalidate(*event.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot join a capture");
  }
  if (stream.capture && stream.capture != event.capture) {
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "the wait would merge two captures");
  }
  stream.capture = event.capture;
  stream.frontier.insert(stream.frontier.end(), event.frontier.begin(), event.frontier.end());
}

}  // namespace

Id create_stream(Id context, bool blocking) {
  const Id id = driver().next_id++;
  driver().streams[id] = {.id = id, .context = context, .blocking = blocking};
  return id;
}

Stream& find_stream(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return driver().streams[current_context().legacy_stream];
  if (handle != CU_STREAM_PER_THREAD) return find(driver().streams, handle, "stream");
  Context& context = current_context();
  Id& id = context.thread_streams[std::this_thread::get_id()];
  if (id == 0) id = create_stream(context.id, true);
  return driver().streams[id];
}

Stream& working_stream(CUstream handle) {
  Stream& stream = find_stream(handle);
  require(stream.context == current_context().id, CUDA_ERROR_INVALID_CONTEXT, "the stream belongs to another context");
  require(!stream.capture || !stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
          "an earlier error invalidated the capture");
  if (!is_legacy(stream)) return stream;
  for (auto& [id, other] : driver().streams) {
    if (other.context != stream.context || !other.blocking || !other.capture) continue;
    invalidate(*other.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would follow a capturing one");
  }
  return stream;
}

Id enqueue(Stream& stream, Work work) {
  const Id id = driver().next_id++;
  work.context = stream.context;
  if (stream.capture) {
    work.after = std::exchange(stream.frontier, {id});
    stream.capture->graph.nodes[id] = std::move(work);
    return id;
  }
  Context& context = driver().contexts[stream.context];
  work.after.push_back(std::exchange(stream.last, id));
  if (is_legacy(stream)) {
    for (const auto& [other, last] : std::exchange(context.blocking_work, {})) work.after.push_back(last);
  } else if (stream.blocking) {
    work.after.push_back(driver().streams[context.legacy_stream].last);
    context.blocking_work[stream.id] = id;
  }
  driver().pending[id] = std::move(work);
  return id;
}

// Where the order is free, the newest work goes first: the order least like the one a careless caller assumes.
void complete(Id work) {
  std::map<Id, Work>& pending = driver().pending;
  for (std::vector<Id> stack{work}; !stack.empty();) {
    const auto top = pending.find(stack.back());
    if (top != pending.end() && !top->second.after.empty()) {
      std::vector<Id> earlier = std::exchange(top->second.after, {});
      std::ranges::sort(earlier);
      stack.insert(stack.end(), earlier.begin(), earlier.end());
      continue;
    }
    stack.pop_back();
    if (top != pending.end()) perform(pending.extract(top).mapped());
  }
}

void complete_context(Id context) {
  std::vector<Id> ids;
  for (const auto& [id, work] : driver().pending) {
    if (work.context == context) ids.push_back(id);
  }
  std::for_each(ids.rbegin(), ids.rend(), complete);
}

void host_wait(Id work, Id context) {
  ++driver().statistics.counters.host_waits;
  complete(work);
  check_healthy(context);
}

void host_wait_for_context(Id context) {
  complete_context(context);
  host_wait(0, context);
}

}  // namespace sim

using namespace sim;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return enter(__func__, [&] {
    require(stream && flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "bad arguments");
    *stream = reinterpret_cast<CUstream>(create_stream(current_context().id, flags == CU_STREAM_DEFAULT));
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return enter(__func__, [&] {
    const Stream stream = find(driver().streams, handle, "stream");
    driver().streams.erase(stream.id);
    if (!stream.capture || stream.capture->origin != stream.id) return;
    stream.capture->ended = true;
    for (auto& [id, other] : driver().streams) {
      if (other.capture != stream.capture) continue;
      other.capture.reset();
      other.frontier.clear();
    }
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return enter(__func__, [&] { output(context) = reinterpret_cast<CUcontext>(find_stream(stream).context); });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return enter(__func__, [&] {
    Stream& stream = find_stream(handle);
    host_wait(end_of(stream), stream.context);
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return enter(__func__, [&] {
    Stream& stream = find_stream(handle);
    poll(end_of(stream), stream.context);
  });
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent event_handle, unsigned flags) {
  return enter(__func__, [&] {
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "flags are not modelled");
    Stream& stream = working_stream(stream_handle);
    const Event& event = find_event(event_handle);
    if (event.capture) return wait_for_captured(stream, event);
    if (event.work == 0) return;
    if (stream.capture) {
      invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture cannot wait for uncaptured work");
    }
    enqueue(stream, {.after = {event.work}});
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return enter(__func__, [&] {
    create(event, driver().events, Event{current_context().id, !(flags & CU_EVENT_DISABLE_TIMING)});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return enter(__func__, [&] {
    find_event(event);
    driver().events.erase(reinterpret_cast<Id>(event));
  });
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
  return enter(__func__, [&] {
    Stream& stream = working_stream(stream_handle);
    Event& event = find_event(event_handle);
    require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE, "the event belongs to another context");
    event.capture = stream.capture;
    event.frontier = stream.frontier;
    if (stream.capture) return;
    event.milliseconds = std::make_shared<double>();
    const auto stamp = [time = event.milliseconds] {
      *time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
    };
    event.work = enqueue(stream, {stamp});
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return enter(__func__, [&] {
    const Event& event = waitable_event(handle);
    host_wait(event.work, event.context);
  });
}

CUresult cuEventQuery(CUevent handle) {
  return enter(__func__, [&] {
    const Event& event = waitable_event(handle);
    poll(event.work, event.context);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  return enter(__func__, [&] {
    const Event &start = waitable_event(start_handle), &end = waitable_event(end_handle);
    for (const Event* event : {&start, &end}) {
      require(event->timed && event->work, CUDA_ERROR_INVALID_HANDLE, "an event is untimed or was never recorded");
      require(!driver().pending.contains(event->work), CUDA_ERROR_NOT_READY, "an event is pending");
    }
    output(milliseconds) = static_cast<float>(*end.milliseconds - *start.milliseconds);
  });
}

// Since CUDA 12.8 the header's name is a macro for a second version. Drivers still have the first.
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}
#endif
