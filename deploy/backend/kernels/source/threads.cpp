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

struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
};

float* at_least(std::vector<Line>& lines, Index count) {
    const std::size_t wanted = divide_up(count, kLineFloats);
#ifdef __SANITIZE_ADDRESS__
    if (lines.size() > wanted) lines.clear();  // or room from an earlier layer would hide a fault
#endif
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

void in_shares(Index count, Index step, const std::function<void(const Next&)>& work) {
    if (count == 0) return;
    const Index threads = std::min(count, thread_count());
    std::vector<Share> shares(threads);
    for (Index i = 0; i < threads; ++i) {
        shares[i].next = count * i / threads;
        shares[i].end = count * (i + 1) / threads;
    }
    // Steps of nearly equal length.
    const Index longest = divide_up(count, threads);
    step = divide_up(longest, divide_up(longest, step));
    on_threads(threads, [&](Index own) {
        Index emptied = 0;
        work([&] {
            for (; emptied < threads; ++emptied) {
                Share& share = shares[(own + emptied) % threads];
                const Index first = share.next.fetch_add(step, std::memory_order_relaxed);
                if (first < share.end) return Stretch{first, std::min(step, share.end - first)};
            }
            return Stretch{0, 0};
        });
    });
}

void in_stretches(Index count, Index step, const std::function<void(Stretch)>& work) {
    in_shares(count, step, [&](const Next& next) {
        for (Stretch stretch = next(); stretch.count; stretch = next()) work(stretch);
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
