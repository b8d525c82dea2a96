// Requests as C++20 coroutines, which move between two pools of threads. One of them is slow to
// parse, and holds up those behind it.
//
//   weft record -- ./coroutines
//   weft why -F 'shop:order: id == 10'    # it ran in parse()
//   weft why -F 'shop:order: id == 11'    # it was queued behind that one
//
// The pool says which request each turn of a coroutine is for. The coroutines need nothing.

#include <pthread.h>
#include <weft/trace.h>

#include <chrono>
#include <condition_variable>
#include <coroutine>
#include <deque>
#include <exception>
#include <latch>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr int kOrders = 20;
constexpr int kSlowOrder = 10;

class Pool {
 public:
  Pool(const std::string& name, int threads) {
    for (int n = 0; n < threads; ++n) {
      threads_.emplace_back(
          [this, own_name = name + std::to_string(n)](const std::stop_token& stop) {
            pthread_setname_np(pthread_self(), own_name.c_str());
            serve(stop);
          });
    }
  }

  // Awaiting this moves the coroutine to one of the pool's threads.
  auto turn_for(int id) {
    struct Awaiter : std::suspend_always {
      Pool* pool;
      int id;
      void await_suspend(std::coroutine_handle<> coroutine) const { pool->push({coroutine, id}); }
    };
    return Awaiter{{}, this, id};
  }

 private:
  struct Turn {
    std::coroutine_handle<> coroutine;
    int id;
  };

  void push(Turn turn) {
    const std::lock_guard lock(mutex_);
    turns_.push_back(turn);
    has_turns_.notify_one();
  }

  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_turns_.wait(lock, stop, [this] { return !turns_.empty(); })) {
      const Turn turn = turns_.front();
      turns_.pop_front();
      lock.unlock();
      {
        WEFT_RESUME("shop:order", turn.id);
        turn.coroutine.resume();
      }
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_turns_;
  std::deque<Turn> turns_;
  std::vector<std::jthread> threads_;
};

struct Task {
  // NOLINTNEXTLINE(readability-identifier-naming): the language gives the name.
  struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

[[gnu::noinline]] void parse(int id) {
  WEFT_SPAN("shop:parse");
  const auto end = std::chrono::steady_clock::now() + (id == kSlowOrder ? 200ms : 1ms);
  while (std::chrono::steady_clock::now() < end) {
  }
}

void store() {
  WEFT_SPAN("shop:store");
  std::this_thread::sleep_for(2ms);
}

Task take_order(int id, Pool& parsers, Pool& writers, std::latch& done) {
  WEFT_BEGIN("shop:order", id, (id, id), (format, id == kSlowOrder ? "xml" : "json"));
  co_await parsers.turn_for(id);
  parse(id);
  co_await writers.turn_for(id);
  store();
  WEFT_END("shop:order", id);
  done.count_down();
}

}  // namespace

int main() {
  std::latch done(kOrders);
  Pool writers("writer", 2);
  Pool parsers("parser", 1);
  for (int id = 1; id <= kOrders; ++id) {
    take_order(id, parsers, writers, done);
    std::this_thread::sleep_for(3ms);
  }
  done.wait();
}
