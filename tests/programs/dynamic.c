// Writes every kind of event and field through <weft/dynamic.h>, and checks what it refuses.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/dynamic.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static void expect_refusal(int error, int kind, const char* name, int level,
                           struct weft_field field, size_t count) {
  struct weft_field fields[WEFT_MOST_FIELDS + 1];
  for (size_t i = 0; i < count; ++i) fields[i] = field;
  errno = 0;
  if (weft_describe(kind, name, level, fields, count) == NULL && errno == error) return;
  printf("not refused: %s with %s\n", name, field.name);
  exit(1);
}

static void check_refusals(void) {
  const struct weft_field good = {.name = "n", .type = WEFT_TYPE_INT64};
  const char* const names[] = {"plain", ":a", "a:", "a:b c", "weft:turn", "a:b:c"};
  for (size_t i = 0; i < COUNT(names); ++i)
    expect_refusal(EINVAL, WEFT_KIND_EVENT, names[i], WEFT_NO_LEVEL, good, 1);
  const struct weft_field fields[] = {
      {.name = "a b", .type = WEFT_TYPE_INT64},
      {.name = "type", .type = 0},
      {.name = "array", .type = WEFT_TYPE_ARRAY_OF + WEFT_TYPE_STRING},
      {.name = "hex", .type = WEFT_TYPE_DOUBLE, .is_hex = 1},
      {.name = "labels", .type = WEFT_TYPE_INT8, .labels = "a = b"}};
  for (size_t i = 0; i < COUNT(fields); ++i)
    expect_refusal(EINVAL, WEFT_KIND_EVENT, "a:b", WEFT_NO_LEVEL, fields[i], 1);
  expect_refusal(EINVAL, WEFT_KIND_COUNTER, "a:b", WEFT_NO_LEVEL, good, 1);
  expect_refusal(EINVAL, 5, "a:b", WEFT_NO_LEVEL, good, 1);
  expect_refusal(EINVAL, WEFT_KIND_EVENT, "a:b", 15, good, 1);
  expect_refusal(E2BIG, WEFT_KIND_EVENT, "a:b", WEFT_NO_LEVEL, good, WEFT_MOST_FIELDS + 1);
}

static void write_all_types(void) {
  const struct weft_field fields[] = {
      {.name = "i", .type = WEFT_TYPE_INT8},
      {.name = "u", .type = WEFT_TYPE_UINT64, .is_hex = 1},
      {.name = "f", .type = WEFT_TYPE_FLOAT},
      {.name = "d", .type = WEFT_TYPE_DOUBLE},
      {.name = "yes", .type = WEFT_TYPE_BOOL},
      {.name = "text", .type = WEFT_TYPE_STRING},
      {.name = "none", .type = WEFT_TYPE_STRING},
      {.name = "raw", .type = WEFT_TYPE_BYTES},
      {.name = "list", .type = WEFT_TYPE_ARRAY_OF + WEFT_TYPE_INT16},
      {.name = "state", .type = WEFT_TYPE_INT32, .labels = "idle, busy, failed = -1"}};
  struct weft_event* event =
      weft_describe(WEFT_KIND_EVENT, "dyn:types", WEFT_LEVEL_DEBUG, fields, COUNT(fields));
  const int16_t list[] = {-1, 2};
  const union weft_value values[] = {{.i = -5},
                                     {.u = UINT64_MAX},
                                     {.d = 0.5},
                                     {.d = -2.25},
                                     {.u = 256},
                                     {.bytes = {"abcdef", 3}},
                                     {.bytes = {NULL, 9}},
                                     {.bytes = {"\1\2", 2}},
                                     {.bytes = {list, 2}},
                                     {.i = -1}};
  printf("%d\n", weft_is_on(event));
  weft_write(event, values);
  weft_forget(event);
}

int main(void) {
  check_refusals();
  write_all_types();
  const struct weft_field n = {.name = "n", .type = WEFT_TYPE_INT64};
  const struct weft_field value = {.name = "value", .type = WEFT_TYPE_DOUBLE};
  struct weft_event* span = weft_describe(WEFT_KIND_SPAN, "dyn:span", WEFT_LEVEL_INFO, &n, 1);
  struct weft_event* begin = weft_describe(WEFT_KIND_BEGIN, "dyn:job", WEFT_NO_LEVEL, &n, 1);
  struct weft_event* end = weft_describe(WEFT_KIND_END, "dyn:job", WEFT_NO_LEVEL, NULL, 0);
  struct weft_event* counter =
      weft_describe(WEFT_KIND_COUNTER, "dyn:load", WEFT_NO_LEVEL, &value, 1);

  const struct weft_scope first = weft_enter(span, (union weft_value[]){{.i = 1}});
  const struct weft_scope second = weft_enter(span, (union weft_value[]){{.i = 2}});
  weft_write(begin, (union weft_value[]){{.u = 77}, {.i = 3}});
  weft_leave(span, first);
  weft_write(counter, (union weft_value[]){{.d = 1.5}});
  weft_write(end, (union weft_value[]){{.u = 77}});
  weft_leave(span, second);
  weft_write(NULL, NULL);

  weft_forget(span);
  weft_forget(begin);
  weft_forget(end);
  weft_forget(counter);
  return 0;
}
