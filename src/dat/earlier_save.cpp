#include "dat/earlier_save.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/lines.h"
#include "dat/metadata.h"
#include "dat/task_table.h"

namespace weft::dat {
namespace {

// Each line starts with its key: an address, or a task's id.
void add_keyed_lines(const std::string& more, std::string& text) {
  std::map<std::string_view, std::string_view> lines;
  for (std::string_view rest : {std::string_view(text), std::string_view(more)}) {
    while (!rest.empty()) {
      const std::string_view line = take_line(rest);
      if (!line.empty()) lines.emplace(line.substr(0, line.find(' ')), line);
    }
  }
  std::string joined;
  for (const auto& [key, line] : lines) joined.append(line) += '\n';
  text = std::move(joined);
}

void add_formats(const EventSystem& more, std::vector<EventSystem>& systems) {
  auto system = std::ranges::find(systems, more.name, &EventSystem::name);
  if (system == systems.end()) system = systems.insert(system, {more.name});
  for (const std::string& format : more.formats) {
    if (std::ranges::count(system->formats, format) == 0) system->formats.push_back(format);
  }
}

void add_task_names(std::string_view more, std::vector<Option>& options) {
  auto table = std::ranges::find(options, kTaskTableOption, &Option::id);
  if (table == options.end()) table = options.insert(table, {kTaskTableOption});
  std::vector<TaskName> tasks = decode_task_table(table->payload + std::string(more));
  const auto key = [](const TaskName& task) { return std::tuple(task.from, task.tid); };
  std::ranges::stable_sort(tasks, {}, key);
  const auto are_same = [&](const TaskName& a, const TaskName& b) { return key(a) == key(b); };
  tasks.erase(std::unique(tasks.begin(), tasks.end(), are_same), tasks.end());
  table->payload = encode_task_table(tasks);
}

}  // namespace

void add_earlier_save(const Container& save, Contents& contents) {
  for (const EventSystem& system : load_systems(save)) add_formats(system, contents.systems);
  add_keyed_lines(load_text(save, OptionId::kallsyms), contents.kallsyms);
  add_keyed_lines(load_text(save, OptionId::printk), contents.printk_formats);
  add_keyed_lines(load_text(save, OptionId::cmdlines), contents.saved_cmdlines);
  if (const StoredOption* table = save.find(kTaskTableOption))
    add_task_names(as_text(table->payload), contents.options);
}

}  // namespace weft::dat
