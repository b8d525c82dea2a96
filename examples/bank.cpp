// Hangs for ever: two transfers lock the same two accounts, in opposite orders.
//
//   weft record --duration 1s -- bank
//   weft why

#include <pthread.h>
#include <weft/trace.h>

#include <latch>
#include <mutex>
#include <thread>

namespace {

struct Account {
  const char* owner;
  int balance = 100;
  std::mutex mutex{};
};

// Makes the unlucky order of events happen in every run.
std::latch both_hold_one_lock(2);

[[gnu::noinline]] void transfer(Account& from, Account& to, int amount) {
  WEFT_SPAN("bank:transfer", (from, from.owner), (to, to.owner));
  const std::lock_guard first(from.mutex);
  both_hold_one_lock.arrive_and_wait();
  const std::lock_guard second(to.mutex);
  from.balance -= amount;
  to.balance += amount;
}

std::jthread start_teller(const char* name, Account& from, Account& to) {
  return std::jthread([name, &from, &to] {
    pthread_setname_np(pthread_self(), name);
    transfer(from, to, 10);
  });
}

}  // namespace

int main() {
  Account alice{.owner = "alice"};
  Account bob{.owner = "bob"};
  const std::jthread one = start_teller("teller1", alice, bob);
  const std::jthread other = start_teller("teller2", bob, alice);
}
