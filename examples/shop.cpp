// The program of docs/guides/tutorial.md. It has no tracepoints, and a bad p99.

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

class AuditLog {
 public:
  explicit AuditLog(std::FILE* file) : file_(file) {}

  void append(const std::string& record) {
    const std::lock_guard lock(mutex_);
    pending_ += record;
  }

  void flush() {
    const std::lock_guard lock(mutex_);
    std::fwrite(pending_.data(), 1, pending_.size(), file_);
    pending_.clear();
  }

 private:
  std::FILE* file_;
  std::mutex mutex_;
  std::string pending_;
};

std::string make_receipt(int order) {
  std::minstd_rand random(order);
  std::string receipt(8000, ' ');
  for (char& digit : receipt) digit = static_cast<char>('0' + random() % 10);
  return receipt;
}

void serve(int order, AuditLog& log) {
  log.append(make_receipt(order));
}

int main() {
  std::FILE* archive = popen("exec gzip > audit.gz", "w");
  if (archive == nullptr) return 1;
  AuditLog log(archive);
  std::jthread flusher([&](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "flusher");
    for (; !stop.stop_requested(); std::this_thread::sleep_for(50ms)) log.flush();
  });

  std::vector<std::chrono::duration<double, std::milli>> latencies;
  for (int order = 1; order <= 1000; ++order) {
    const auto start = std::chrono::steady_clock::now();
    serve(order, log);
    latencies.emplace_back(std::chrono::steady_clock::now() - start);
    std::this_thread::sleep_for(1ms);
  }
  flusher.request_stop();
  flusher.join();
  log.flush();

  std::sort(latencies.begin(), latencies.end());
  std::printf("p50 %.2f ms, p99 %.2f ms\n", latencies[499].count(), latencies[989].count());
  return pclose(archive) == 0 ? 0 : 1;
}
