#include "cpu/thread_pool.h"

#include <pthread.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

namespace probserve {
namespace {

class ThreadPool {
 public:
  void share(int threads, const std::function<void(int)>& work) {
    Offer offer{work, threads};
    {
      const std::lock_guard lock(mutex_);
      grow_to(threads - 1);
      offers_.push_back(&offer);
    }
    for (int i = 1; i < threads; ++i) offered_.notify_one();
    work(0);
    std::unique_lock lock(mutex_);
    offers_.remove(&offer);
    finished_.wait(lock, [&] { return offer.running == 0; });
  }

 private:
  struct Offer {
    const std::function<void(int)>& work;
    int seats;
    int taken = 1, running = 0;
  };

  std::mutex mutex_;
  std::condition_variable offered_, finished_;
  std::list<Offer*> offers_;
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
      offered_.wait(lock, [&] { return !offers_.empty(); });
      Offer& offer = *offers_.front();
      const int seat = offer.taken++;
      if (offer.taken == offer.seats) offers_.pop_front();
      ++offer.running;
      lock.unlock();
      offer.work(seat);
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
