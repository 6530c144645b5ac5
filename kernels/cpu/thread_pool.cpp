#include "cpu/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

namespace probserve {
namespace {

// Waking a sleeping thread takes as long as a small job. So a thread first waits
// awake for a moment, while giving way to any other that can run.
template <class Condition>
void linger_until(Condition is_met) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(150);
  while (!is_met() && std::chrono::steady_clock::now() < end) {
    std::this_thread::yield();
#if defined(__x86_64__)
    for (int i = 0; i < 64; ++i) __builtin_ia32_pause();  // leaves the core to its other thread
#endif
  }
}

class ThreadPool {
 public:
  void share(int threads, const std::function<void(int)>& work) {
    Offer offer{work, threads};
    {
      const std::lock_guard lock(mutex_);
      grow_to(threads - 1);
      offers_.push_back(&offer);
    }
    ++offers_made_;
    for (int i = 1; i < threads; ++i) offered_.notify_one();
    work(0);
    linger_until([&] { return offer.running == 0; });
    std::unique_lock lock(mutex_);
    offers_.remove(&offer);
    finished_.wait(lock, [&] { return offer.running == 0; });
  }

 private:
  struct Offer {
    const std::function<void(int)>& work;
    int thread_count;
    int taken = 1;
    std::atomic<int> running = 0;
  };

  std::mutex mutex_;
  std::condition_variable offered_, finished_;
  std::list<Offer*> offers_;
  std::atomic<unsigned> offers_made_ = 0;
  int size_ = 0;

  void grow_to(int size) {
    try {
      for (; size_ < size; ++size_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The system allows no more threads. The caller does their share.
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      if (offers_.empty()) {
        const unsigned seen = offers_made_;
        lock.unlock();
        linger_until([&] { return offers_made_ != seen; });
        lock.lock();
      }
      offered_.wait(lock, [&] { return !offers_.empty(); });
      Offer& offer = *offers_.front();
      const int thread = offer.taken++;
      if (offer.taken == offer.thread_count) offers_.pop_front();
      ++offer.running;
      lock.unlock();
      offer.work(thread);
      lock.lock();
      if (--offer.running == 0) finished_.notify_all();
    }
  }
};

// Never destroyed, because its threads outlive static destructors. A forked child has none of
// those threads and perhaps a locked mutex, so it starts a new pool.
ThreadPool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
  return new ThreadPool;
}();

}  // namespace

void share_work(int threads, const std::function<void(int)>& work) {
  if (threads <= 1) return work(0);
  pool->share(threads, work);
}

}  // namespace probserve
