#include "view/editions.h"

namespace weft::view {

Editions::Editions(Recipe recipe, std::shared_ptr<const Opened> at_hand,
                   std::optional<Recipe> before)
    : recipe_(std::move(recipe)), has_chosen_before_(before.has_value()) {
  if (before) {
    for (Filter& filter : before->selection.filters) filter.input.reset();
    before_title_ = before->inputs[0].name;
    before_ = finish_opening(std::make_shared<Opened>(*before));
  }
  open(std::move(at_hand));
  recipe_.known = {};
}

Editions::~Editions() {
  cancel();
}

Coming Editions::finish_opening(std::shared_ptr<Opened> opened) {
  return std::async(std::launch::async, [this, opened = std::move(opened)] {
    opened->choose_spans(Opened::Spans::all, progress_);
    if (progress_.cancelled) throw Refusal(Status::bad_request, "weft view is ending");
    return std::shared_ptr<const Opened>(opened);
  });
}

// Finding the turns of a large trace takes seconds, so a draft without them is shown meanwhile.
void Editions::open(std::shared_ptr<const Opened> at_hand) {
  constexpr std::chrono::milliseconds kPatience(300);
  if (at_hand && !at_hand->may_have_turns()) return publish(std::move(at_hand), false);
  auto opened = std::make_shared<Opened>(recipe_);
  const bool may_be_slow = recipe_.hooks.empty() && opened->may_have_turns();
  Coming whole = finish_opening(std::move(opened));
  if (!may_be_slow || whole.wait_for(kPatience) == std::future_status::ready)
    return publish(whole.get(), false);
  if (!at_hand) {
    auto draft = std::make_shared<Opened>(recipe_);
    draft->choose_spans(Opened::Spans::without_turns, progress_);
    at_hand = std::move(draft);
  }
  publish(std::move(at_hand), true);
  next_ = std::move(whole);
}

void Editions::publish(std::shared_ptr<const Opened> opened, bool is_draft, std::string failure) {
  const unsigned number = current_ ? current_->number + 1 : 1;
  current_.reset(
      new Edition{number, is_draft, std::move(opened), before_, before_title_, std::move(failure)});
  next_ = {};
}

std::shared_ptr<Edition> Editions::current() {
  const std::lock_guard lock(mutex_);
  if (progress_.cancelled || !next_.valid() ||
      next_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return current_;
  try {
    publish(next_.get(), false);
  } catch (const std::exception& error) {
    const std::string failure = fmt::format("the threads' turns are not shown: {}", error.what());
    recipe_.problems->warn(failure);
    publish(current_->opened, false, failure);
  }
  return current_;
}

void Editions::reopen() {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<const Opened> earlier = current_->opened;
  const Snapshot::Standing standing = earlier->snapshot().standing();
  if (standing == Snapshot::Standing::same) return;
  const auto unchanged = std::pair(before_, before_title_);
  if (!has_chosen_before_) {
    std::promise<std::shared_ptr<const Opened>> kept;
    kept.set_value(earlier);
    const bool is_whole = standing == Snapshot::Standing::replaced;
    before_ = !is_whole ? Coming() : next_.valid() ? next_ : kept.get_future().share();
    before_title_ = "the earlier " + earlier->title();
  }
  try {
    open(nullptr);
  } catch (...) {
    std::tie(before_, before_title_) = unchanged;
    throw;
  }
}

}  // namespace weft::view
