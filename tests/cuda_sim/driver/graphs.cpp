// Stream capture, its bans, and graph replay.
#include <utility>

#include "driver/state.h"

namespace sim {
namespace {

bool is_joined(const Graph& graph, const std::vector<Id>& frontier) {
  std::set<Id> reached(frontier.begin(), frontier.end());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!reached.contains(node->first)) return false;
    reached.insert(node->second.after.begin(), node->second.after.end());
  }
  return true;
}

// What a launch leaves allocated is the caller's to free before the next one.
void make_outstanding(const Executable& executable) {
  for (const auto& allocation : executable.graph.allocations) {
    require(!allocation->outstanding || executable.frees_on_launch, CUDA_ERROR_INVALID_VALUE,
            "an allocation of the graph's last launch has not been freed");
  }
  for (const auto& allocation : executable.graph.allocations) {
    if (executable.graph.freed.contains(allocation->address)) continue;
    allocation->outstanding = true;
    driver().allocated[allocation->address] = allocation;
  }
}

}  // namespace

void invalidate(Capture& capture, CUresult result, const char* message) {
  capture.invalidated = true;
  throw Fault{result, message};
}

void forbid_during_capture() {
  const CUstreamCaptureMode mode = this_thread().capture_mode;
  if (mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (auto& [id, stream] : driver().streams) {
    if (!stream.capture || stream.capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    const bool both_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL && stream.capture->mode == mode;
    if (both_global || stream.capture->thread == std::this_thread::get_id()) {
      invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is capturing");
    }
  }
}

}  // namespace sim

using namespace sim;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return enter(__func__, [&] { std::swap(output(mode), this_thread().capture_mode); });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return enter(__func__, [&] {
    require(handle && handle != CU_STREAM_LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the legacy stream cannot be captured");
    Stream& stream = find_stream(handle);
    require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
    stream.capture =
        std::make_shared<Capture>(Capture{{.context = stream.context}, mode, stream.id, std::this_thread::get_id()});
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return enter(__func__, [&] {
    const Stream& stream = find_stream(handle);
    for (const auto& [id, other] : driver().streams) {
      const bool is_followed = other.capture && other.blocking && other.context == stream.context;
      require(!is_followed || (handle && handle != CU_STREAM_LEGACY), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
              "the legacy stream would follow a capturing one");
    }
    output(status) = !stream.capture               ? CU_STREAM_CAPTURE_STATUS_NONE
                     : stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return enter(__func__, [&] {
    const Stream origin = find_stream(handle);
    output(graph) = nullptr;
    require(origin.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    Capture& capture = *origin.capture;
    if (capture.origin != origin.id) {
      invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
    }
    require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
    capture.ended = true;
    for (auto& [id, stream] : driver().streams) {
      if (stream.capture != origin.capture) continue;
      stream.capture.reset();
      stream.frontier.clear();
    }
    require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
    require(is_joined(capture.graph, origin.frontier), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
            "work on another stream was not joined back");
    create(graph, driver().graphs, std::move(capture.graph));
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph handle, unsigned long long flags) {
  return enter(__func__, [&] {
    current_context();
    const Graph& graph = find(driver().graphs, handle, "graph", CUDA_ERROR_INVALID_VALUE);
    const Id source = reinterpret_cast<Id>(handle);
    for (const auto& [id, other] : driver().executables) {
      require(other.source != source || graph.allocations.empty(), CUDA_ERROR_NOT_SUPPORTED,
              "a graph that allocates has one instance at a time");
    }
    create(executable, driver().executables,
           Executable{graph, source, 0, (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0});
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return enter(__func__, [&] {
    Stream& stream = working_stream(stream_handle);
    Executable& executable = find(driver().executables, handle, "executable graph", CUDA_ERROR_INVALID_VALUE);
    if (stream.capture) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
    require(executable.graph.context == stream.context, CUDA_ERROR_INVALID_CONTEXT,
            "the graph belongs to another context");
    make_outstanding(executable);
    const Id start = enqueue(stream, {.after = {executable.last}});
    std::map<Id, Id> copies;
    Work end;
    for (const auto& [id, node] : executable.graph.nodes) {
      Work work = node;
      for (Id& earlier : work.after) earlier = copies[earlier];
      work.after.push_back(start);
      end.after.push_back(copies[id] = driver().next_id++);
      driver().pending[copies[id]] = std::move(work);
    }
    executable.last = enqueue(stream, std::move(end));
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return enter(__func__, [&] {
    require(driver().graphs.erase(reinterpret_cast<Id>(graph)), CUDA_ERROR_INVALID_VALUE, "not a live graph");
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return enter(__func__, [&] {
    require(driver().executables.erase(reinterpret_cast<Id>(executable)), CUDA_ERROR_INVALID_VALUE,
            "not a live executable graph");
  });
}
