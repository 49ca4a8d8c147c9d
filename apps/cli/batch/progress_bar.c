#include "batch/progress_bar.h"

#include <unistd.h>

#include "console.h"

enum { BAR_WIDTH = 24, TERMINAL_MS = 100, LOG_MS = 10000 };

static phrase pace_phrase(const progress_bar *bar, double now) {
  phrase p = {0};
  if (!bar->timed || now <= bar->started_ms) return p;
  double rate = (double)bar->timed * 1e3 / (now - bar->started_ms);
  long left = (long)((double)(bar->total - bar->done) / rate);
  phrase_append(&p, "%.*f/s, %ld:%02ld:%02ld left, ", rate < 10, rate, left / 3600, left / 60 % 60,
                left % 60);
  return p;
}

void progress_bar_advance(progress_bar *bar) {
  double now = now_ms();
  bool is_first = bar->started_ms == 0, on_terminal = isatty(STDERR_FILENO);
  bar->done++;
  // The clock starts with the first result, as a cluster takes a while to begin.
  if (is_first)
    bar->started_ms = bar->shown_ms = now;
  else
    bar->timed++;
  if (!(is_first && on_terminal) && now - bar->shown_ms < (on_terminal ? TERMINAL_MS : LOG_MS))
    return;
  bar->shown_ms = now;
  phrase pace = pace_phrase(bar, now), line = {"["};
  if (!on_terminal) {
    note("%s%zu of %zu", pace.text, bar->done, bar->total);
    return;
  }
  for (size_t i = 0; i < BAR_WIDTH; i++)
    phrase_append(&line, i < bar->done * BAR_WIDTH / bar->total ? "#" : "-");
  phrase_append(&line, "] %sfile", pace.text);
  show_progress(NULL, line.text, bar->done, bar->total);
}
