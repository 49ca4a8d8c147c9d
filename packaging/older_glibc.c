// Linked into what we ship, in place of the few functions that would tie it to glibc 2.35 or 2.36.
// It then also runs on RHEL 9 and Ubuntu 22.04.
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

#pragma GCC visibility push(hidden)
double __wrap_hypot(double x, double y);
void __wrap_arc4random_buf(void *bytes, size_t size);
uint32_t __wrap_arc4random(void);
#pragma GCC visibility pop

double __wrap_hypot(double x, double y) { return (double)hypotl(x, y); }

// libevent calls these two. They have no way to fail, so glibc's also abort.
void __wrap_arc4random_buf(void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = getrandom((char *)bytes + done, size - done, 0);
    if (count < 0 && errno != EINTR) abort();
    if (count > 0) done += (size_t)count;
  }
}

uint32_t __wrap_arc4random(void) {
  uint32_t number = 0;
  __wrap_arc4random_buf(&number, sizeof number);
  return number;
}
