#include "threads.hpp"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <vector>

namespace deploy {
namespace {

struct alignas(64) Line {
    float values[kLineFloats];
};

float* at_least(std::vector<Line>& lines, Index count) {
    const std::size_t wanted = divide_up(count, kLineFloats);
    if (lines.size() < wanted) std::vector<Line>(wanted).swap(lines);
    return reinterpret_cast<float*>(lines.data());
}

template <class Work>
void on_threads(Index threads, const Work& work) {
    if (threads == 1) return work(0);
    // Isolated, or a thread that waits here could start another request, and reuse its scratch.
    tbb::this_task_arena::isolate(
        [&] { tbb::parallel_for(Index{0}, threads, work, tbb::static_partitioner()); });
}

}  // namespace

Index thread_count() { return tbb::this_task_arena::max_concurrency(); }

void in_shares(Index count, const std::function<void(Index, Index)>& work) {
    const Index shares = std::min(count, thread_count());
    on_threads(shares, [&](Index i) { work(count * i / shares, count * (i + 1) / shares); });
}

void in_turns(Index count, const std::function<void(Index)>& work) {
    std::atomic<Index> next{0};
    on_threads(std::min(count, thread_count()), [&](Index) {
        for (Index item = next++; item < count; item = next++) work(item);
    });
}

float* scratch(Scratch kind, Index count) {
    thread_local std::vector<Line> kinds[int(Scratch::kinds)];
    return at_least(kinds[int(kind)], count);
}

const float* zeros(Index count) {
    thread_local std::vector<Line> lines;
    return at_least(lines, count);
}

}  // namespace deploy
