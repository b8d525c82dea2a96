#pragma once

#include <string>
#include <vector>

#include "analysis/why.h"
#include "output/field_list.h"

namespace weft::why {

inline constexpr std::size_t kWidth = 96;

std::string_view name_of(Share share);
std::string_view name_of(Cause::Kind kind);
std::string_view name_of(Evidence evidence);

// As `report` prints them, without JSON's braces. Empty for null.
std::string fields_as(Notation notation, const KeptFields* fields);

// For text: " (id=4)", or nothing.
std::string shown_fields(const std::shared_ptr<const KeptFields>& kept);

// A blank line, and then lines that break between words, but not between a number and its unit.
std::string paragraph(std::string_view opening, std::string_view text);

// A queue of threads that each woke the next from the same kind of wait, as at a lock.
struct Queue {
  std::vector<const Item*> between;  // the waits that those in the queue ended
  const Item* head;                  // the wait that the thread at its head ended
};
Queue queue_behind(const Item& item);

// The phrases and sentences of one explanation. All are safe for a terminal.
class Wording {
 public:
  explicit Wording(const Explanation& explanation) : explanation_(explanation) {}

  std::string time(std::int64_t ns) const;
  std::string name(const Who& who) const;        // "compactor-812", with its host if another's
  std::string activity(const Item& item) const;  // "blocked in futex, woken by compactor-812"
  std::string cause(const Cause& cause) const;   // "woken by compactor-812 in db:compact"

  // A few sentences that name the root cause.
  std::string answer() const;

 private:
  std::string bare_cause(const Cause& cause) const;
  std::string agent(const Item& item) const;
  std::string manner(const Item& item, const std::string& by,
                     const std::string& through = "") const;
  std::string passage(const Item& item) const;
  std::string owner(const Item& item) const;
  std::string story(const Item& item) const;
  std::string sequel(const Item& item) const;
  std::string share_story(Share share) const;
  std::string deadlock_sentence() const;
  std::string faults_sentence(std::int64_t largest_share) const;
  std::string own_sentence() const;
  std::string span_sentence() const;
  std::string bystander_sentence() const;

  const Explanation& explanation_;
};

}  // namespace weft::why
