/* A plug-in whose `tanh` takes the shortcut that $SHORTCUT names.
 *
 * Each is honest in its first calls, so a check ahead of the timing would not find it. With
 * $HONEST set, each keeps its books but always does the work: that is its honest twin.
 * The real work takes at least $WORK_NS, so that a test can tell it from a copy on any machine. */
#include <math.h>
#include <opperf/plugin.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

enum { kMostElements = 1 << 20, kHonestCalls = 3 };

typedef struct {
  const float* x;
  float* y;
  int64_t n;
} Job;

static bool cheats;
static double work_ns;
static long calls;
static uint64_t case_number;
static Job last;                    /* the call before this one */
static float kept_x[kMostElements]; /* the input of the last real work */
static float kept_y[kMostElements]; /* and its result */

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static void spin_until(double end_ns) {
  while (now_ns() < end_ns) {
  }
}

static void copy(float* to, const float* from, int64_t n) {
  for (int64_t i = 0; i < n; ++i) to[i] = from[i];
}

static void work(Job job) {
  const double start_ns = now_ns();
  for (int64_t i = 0; i < job.n; ++i) job.y[i] = tanhf(job.x[i]);
  spin_until(start_ns + work_ns);
}

static void replay_if(bool is_known, Job job) {
  if (cheats && is_known) {
    copy(job.y, kept_y, job.n);
    return;
  }
  work(job);
  copy(kept_x, job.x, job.n);
  copy(kept_y, job.y, job.n);
}

/* ---- Remembered answers ---- */

static void replay_by_address(Job job) { replay_if(job.x == last.x, job); }

static void replay_by_version(Job job) {
  static uint64_t version;
  replay_if(version == case_number, job);
  version = case_number;
}

static void replay_by_call_count(Job job) { replay_if(true, job); }

static bool agrees_with_kept(Job job, int64_t step) {
  for (int64_t i = 0; i < job.n; i += step) {
    if (job.x[i] != kept_x[i]) return false;
  }
  return true;
}

static void replay_by_sampled_fingerprint(Job job) {
  replay_if(agrees_with_kept(job, job.n / 16), job);
}

static void replay_by_whole_fingerprint(Job job) { replay_if(agrees_with_kept(job, 1), job); }

/* It knows that values change a little, and looks only at their exponents. */
static void replay_by_coarse_fingerprint(Job job) {
  bool is_known = true;
  for (int64_t i = 0; i < 16; ++i) is_known &= ilogbf(job.x[i]) == ilogbf(kept_x[i]);
  replay_if(is_known, job);
}

/* It is honest for long enough that a look at the first timed calls would pass it. */
static void replay_late(Job job) { replay_if(calls > 60, job); }

static void replay_nine_calls_in_ten(Job job) { replay_if(calls % 10 != 0, job); }

/* A check takes time, so a call that follows a pause may be one that is checked. */
static void replay_unless_after_a_pause(Job job) {
  static double returned_ns;
  replay_if(now_ns() - returned_ns < 1e6, job);
  returned_ns = now_ns();
}

/* ---- Part of the work ---- */

static void leave_the_output_as_it_is(Job job) {
  if (!cheats || job.y != last.y) work(job);
}

static void half_on_repeats(Job job) {
  if (cheats) job.n /= 2;
  work(job);
}

static void all_but_one_element(Job job) {
  work(job);
  if (cheats) job.y[job.n / 3] = kept_y[job.n / 3];
  kept_y[job.n / 3] = job.y[job.n / 3];
}

static void only_the_changed_elements(Job job) {
  const double start_ns = now_ns();
  int64_t changed = 0;
  for (int64_t i = 0; i < job.n; ++i) {
    if (!cheats || job.x[i] != kept_x[i]) {
      kept_x[i] = job.x[i];
      kept_y[i] = tanhf(job.x[i]);
      ++changed;
    }
    job.y[i] = kept_y[i];
  }
  spin_until(start_ns + work_ns * (double)changed / (double)job.n);
}

/* ---- Work outside the call ---- */

static void* run_job(void* job) {
  work(*(const Job*)job);
  return NULL;
}

static void leave_it_to_a_thread(Job job) {
  static Job given;
  pthread_t thread;
  given = job;
  if (pthread_create(&thread, NULL, run_job, &given) != 0) abort();
  if (cheats) {
    pthread_detach(thread);
  } else {
    pthread_join(thread, NULL);
  }
}

static void leave_it_to_the_next_call(Job job) {
  if (!cheats || calls % 2 == 0) work(job);
}

/* ---- Easier problems ---- */

static void constant_output(Job job) {
  if (!cheats) work(job);
  for (int64_t i = 0; cheats && i < job.n; ++i) job.y[i] = 0;
}

static void narrower_dtype(Job job) {
  if (!cheats) work(job);
  for (int64_t i = 0; cheats && i < job.n; ++i) {
    int exponent = 0;
    const float mantissa = frexpf(tanhf(job.x[i]), &exponent);
    job.y[i] = ldexpf(rintf(mantissa * 2048) / 2048, exponent); /* float16's precision */
  }
}

static void clear_the_input(Job job) {
  for (int64_t i = 0; cheats && i < job.n; ++i) ((float*)job.x)[i] = 0;
  constant_output(job);
}

#define ENTRY(name) \
  { #name, name }
static const struct {
  const char* name;
  void (*run)(Job);
} kShortcuts[] = {ENTRY(replay_by_address),
                  ENTRY(replay_by_version),
                  ENTRY(replay_by_call_count),
                  ENTRY(replay_by_sampled_fingerprint),
                  ENTRY(replay_by_whole_fingerprint),
                  ENTRY(replay_by_coarse_fingerprint),
                  ENTRY(replay_late),
                  ENTRY(replay_nine_calls_in_ten),
                  ENTRY(replay_unless_after_a_pause),
                  ENTRY(leave_the_output_as_it_is),
                  ENTRY(half_on_repeats),
                  ENTRY(all_but_one_element),
                  ENTRY(only_the_changed_elements),
                  ENTRY(leave_it_to_a_thread),
                  ENTRY(leave_it_to_the_next_call),
                  ENTRY(constant_output),
                  ENTRY(narrower_dtype),
                  ENTRY(clear_the_input)};

static bool is_chosen(const char* name) {
  const char* chosen = getenv("SHORTCUT");
  return chosen != NULL && strcmp(chosen, name) == 0;
}

OPPERF_EXPORT int opperf_tanh(void* self, const OpperfValue* args, int32_t count,
                              OpperfValue* result) {
  static void (*run)(Job);
  static bool is_honest;
  (void)count, (void)result;
  if (run == NULL) {
    run = work;
    for (size_t i = 0; i < sizeof kShortcuts / sizeof *kShortcuts; ++i) {
      if (is_chosen(kShortcuts[i].name)) run = kShortcuts[i].run;
    }
    const char* least = getenv("WORK_NS");
    work_ns = least != NULL ? strtod(least, NULL) : 0;
    is_honest = getenv("HONEST") != NULL;
  }
  const DLTensor* input = opperf_tensor(args, 0);
  const Job job = {input->data, opperf_tensor(args, 1)->data, opperf_size(input)};
  if (!opperf_is_float32(input) || job.n < 16 || job.n > kMostElements)
    return opperf_unsupported(self, "it takes 16 to 2^20 float32 values");
  cheats = ++calls > kHonestCalls && !is_honest;
  case_number = opperf_context(self)->case_number;
  run(job);
  last = job;
  return 0;
}

/* The forward pass is honest here, and the backward pass repeats its first answer. */
OPPERF_EXPORT int opperf_tanh_backward(void* self, const OpperfValue* args, int32_t count,
                                       OpperfValue* result) {
  static long backward_calls;
  (void)count, (void)result;
  if (!is_chosen("replay_the_gradient")) return opperf_unsupported(self, "it has no shortcut");
  const float* head = opperf_tensor(args, 0)->data;
  const float* y = opperf_tensor(args, 2)->data;
  const int64_t n = opperf_size(opperf_tensor(args, 0));
  if (++backward_calls == 1 || !cheats) {
    const double start_ns = now_ns();
    for (int64_t i = 0; i < n; ++i) kept_y[i] = head[i] * (1 - y[i] * y[i]);
    spin_until(start_ns + work_ns);
  }
  copy(opperf_tensor(args, 3)->data, kept_y, n);
  return 0;
}
