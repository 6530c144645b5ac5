// The process's worker threads.
#pragma once

#include <functional>

namespace probserve {

// Calls work(0) on this thread, and work(i) for 0 < i < threads on as many pool threads as come
// free before work(0) returns. So the calls must draw from one shared queue, and must not throw.
// Several threads may call this at once.
void share_work(int threads, const std::function<void(int)>& work);

}  // namespace probserve
