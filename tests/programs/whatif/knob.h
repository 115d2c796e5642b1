/* Programs with a knob: PROGRAM WAY SCALE. The function `tuned` takes SCALE times its usual time, or
   whatever else the way says, and the program prints how long its steps took.

   Work goes by the clock, so the machine's speed does not matter. It spins, and only samples tell
   of it. With -DSLEEPS it sleeps in a named region instead, and needs no core. */
#include "../check.h"
#include <rexec.h>

#define MS 1e-3
#define US 1e-6
#define WAY(name) if (!strcmp(way, name))
#define STEPS(count) for (int step = 0; step < (count); step++)

static const char *way;
static double scale;

#ifdef SLEEPS
#define WORK(seconds) (rexec_region_begin(__func__), usleep(1e6 * (seconds)), rexec_region_end(__func__))
#else
#define WORK(seconds) for (double end = wall_seconds() + (seconds); wall_seconds() < end;)
#endif

static OWN_FRAME void tuned(double seconds) { WORK(scale * seconds); }
static OWN_FRAME void fixed(double seconds) { WORK(seconds); }

/* These go by a count, of about 1 µs each, and not by the clock. */
#define COUNT(amount) \
    for (unsigned long left = 1000 * (amount), power = 3; left > 0; left--, power *= power) __asm__ volatile("" : "+r"(power))
static OWN_FRAME __attribute__((unused)) void tuned_work(double amount) { COUNT(scale * amount); }
static OWN_FRAME __attribute__((unused)) void fixed_work(double amount) { COUNT(amount); }

static inline void read_knob(char **argv) { way = argv[1], scale = atof(argv[2]); }

/* With a scale of 0, each of two gets the mean. */
static inline void uneven(int is_heavy, double mean) { fixed(mean * (1 + scale * (is_heavy ? 0.5 : -0.5))); }
