// A user of glibc's process-shared locks, or of a System V semaphore with SEM_UNDO.
//
//   holds KIND SEMID pairs exclusive|shared DURATION_NS
//   holds KIND SEMID work BOARD INDEX
//
// The first form takes and releases alone, and prints the pairs per second. The
// second is a worker of package holds, and mirrors its board.go and caller.go.
// Worker 0 sets the lock up, so it must start alone. Only sysv reads SEMID.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <time.h>
#include <unistd.h>

#ifndef __GLIBC__
#error "this program measures glibc"
#endif

enum kind { ROBUST, PLAIN, RWLOCK, RWLOCK_WRITERS, SYSV, NONE, KINDS };
static const char *const kind_names[KINDS] = {"robust", "plain", "rwlock", "rwlock-writers", "sysv", "none"};

enum { WARMUP, TIMED, COUNTED, STOP };
enum { STEPS_INSIDE = 16, STEPS_OUTSIDE = 32, SUB_BITS = 3, BUCKETS = 312, STACK_SIZE = 128 << 10 };

#define OWN_LINE _Alignas(128)
#define INLINE static inline __attribute__((always_inline))

union lock {
	pthread_mutex_t mutex;
	pthread_rwlock_t rwlock;
};

struct record {
	OWN_LINE volatile uint64_t counted;
	uint64_t writes, longest, random;
	uint32_t waits[BUCKETS];
};

struct board {
	OWN_LINE _Atomic uint64_t phase;
	uint64_t procs, callers, read_percent, permits, max_weight;
	_Atomic uint64_t violations;
	OWN_LINE volatile uint64_t begun;
	volatile uint64_t ended;
	_Atomic uint64_t held;
	OWN_LINE union lock lock;
	struct record records[];
};

static enum kind kind;
static int semid;
static struct board *board;
static pthread_barrier_t gate;
static _Atomic uint64_t finished;

static void fail(int error, const char *what) {
	fprintf(stderr, "%s: %s\n", what, strerror(error));
	_exit(1);
}

INLINE void check(int error, const char *what) {
	if (__builtin_expect(error != 0, 0)) fail(error, what);
}

static void check_call(bool ok, const char *call) { check(ok ? 0 : errno, call); }

static uint64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ULL + t.tv_nsec;
}

static void set_up(union lock *lock) {
	if (kind == ROBUST || kind == PLAIN) {
		pthread_mutexattr_t attr;
		check(pthread_mutexattr_init(&attr), "pthread_mutexattr_init");
		check(pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED), "pthread_mutexattr_setpshared");
		if (kind == ROBUST) check(pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST), "pthread_mutexattr_setrobust");
		check(pthread_mutex_init(&lock->mutex, &attr), "pthread_mutex_init");
	} else if (kind == RWLOCK || kind == RWLOCK_WRITERS) {
		pthread_rwlockattr_t attr;
		check(pthread_rwlockattr_init(&attr), "pthread_rwlockattr_init");
		check(pthread_rwlockattr_setpshared(&attr, PTHREAD_PROCESS_SHARED), "pthread_rwlockattr_setpshared");
		// glibc ignores the preference for writers unless it is the nonrecursive one.
		if (kind == RWLOCK_WRITERS)
			check(pthread_rwlockattr_setkind_np(&attr, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP), "pthread_rwlockattr_setkind_np");
		check(pthread_rwlock_init(&lock->rwlock, &attr), "pthread_rwlock_init");
	}
}

INLINE int add_permits(int n) {
	struct sembuf op = {.sem_op = n, .sem_flg = SEM_UNDO};
	while (semop(semid, &op, 1) != 0)
		if (errno != EINTR) return errno;
	return 0;
}

INLINE int take(enum kind k, union lock *lock, bool shared, int weight) {
	if (k == ROBUST || k == PLAIN) return pthread_mutex_lock(&lock->mutex);
	if (k == RWLOCK || k == RWLOCK_WRITERS) return shared ? pthread_rwlock_rdlock(&lock->rwlock) : pthread_rwlock_wrlock(&lock->rwlock);
	return k == SYSV ? add_permits(-weight) : 0;
}

INLINE int give(enum kind k, union lock *lock, int weight) {
	if (k == ROBUST || k == PLAIN) return pthread_mutex_unlock(&lock->mutex);
	if (k == RWLOCK || k == RWLOCK_WRITERS) return pthread_rwlock_unlock(&lock->rwlock);
	return k == SYSV ? add_permits(weight) : 0;
}

// batch is inlined with constants, so that each kind has a loop of direct calls.
INLINE int batch(enum kind k, union lock *lock, bool shared) {
	enum { PAIRS = 10000 };
	for (int i = 0; i < PAIRS; i++) {
		check(take(k, lock, shared, 1), "take");
		check(give(k, lock, 1), "give");
	}
	return PAIRS;
}

static void pairs(bool shared, uint64_t duration) {
	union lock *lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check_call(lock != MAP_FAILED, "mmap");
	set_up(lock);
	uint64_t done = 0, began = now(), elapsed;
	do {
		if (kind == ROBUST || kind == PLAIN) done += batch(PLAIN, lock, false);
		else if (kind == SYSV) done += batch(SYSV, lock, false);
		else done += shared ? batch(RWLOCK, lock, true) : batch(RWLOCK, lock, false);
	} while ((elapsed = now() - began) < duration);
	printf("%f\n", done * 1e9 / elapsed);
}

__attribute__((noinline)) static void churn(struct record *r, int steps) {
	uint64_t x = r->random;
	while (steps-- > 0) {
		x ^= x << 13;
		x ^= x >> 7;
		x ^= x << 17;
	}
	r->random = x;
}

INLINE bool under_lock(struct record *r, bool shared) {
	uint64_t before = board->ended, mine = before + !shared;
	bool ok = board->begun == before;
	if (!shared) board->begun = mine;
	churn(r, STEPS_INSIDE);
	ok = ok && board->begun == mine && board->ended == before;
	if (!shared) {
		board->ended = mine;
		r->writes++;
	}
	return ok;
}

INLINE bool under_permits(struct record *r, uint64_t weight) {
	bool scarce = board->permits < board->procs * board->callers * board->max_weight;
	bool ok = !scarce || atomic_fetch_add(&board->held, weight) + weight <= board->permits;
	churn(r, STEPS_INSIDE);
	if (scarce) atomic_fetch_sub(&board->held, weight);
	return ok;
}

static void note_wait(struct record *r, uint64_t ns) {
	int shift = 63 - __builtin_clzll(ns | 1 << SUB_BITS) - SUB_BITS;
	uint64_t bucket = ((uint64_t)shift << SUB_BITS) + (ns >> shift);
	r->waits[bucket < BUCKETS ? bucket : BUCKETS - 1]++;
	if (ns > r->longest) r->longest = ns;
}

static void *call(void *record) {
	struct record *r = record;
	pthread_barrier_wait(&gate);
	for (uint64_t phase = WARMUP; phase != STOP;) {
		churn(r, STEPS_OUTSIDE);
		uint64_t draw = r->random >> 32, weight = 1 + (draw * board->max_weight >> 32), waited = 0;
		bool shared = (draw * 100 >> 32) < board->read_percent, timed = phase < COUNTED;
		if (timed) waited = now();
		check(take(kind, &board->lock, shared, weight), "take");
		if (timed) waited = now() - waited;
		bool ok = board->permits ? under_permits(r, weight) : under_lock(r, shared);
		check(give(kind, &board->lock, weight), "give");

		if (!ok) board->violations++;
		phase = board->phase;
		if (timed && phase != WARMUP) note_wait(r, waited);
		if (phase == COUNTED) r->counted++;
	}
	if (++finished == board->callers) puts("done");
	return NULL;
}

static void work(const char *path, uint64_t index) {
	int fd = open(path, O_RDWR);
	check_call(fd >= 0, path);
	size_t size = lseek(fd, 0, SEEK_END);
	board = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check_call(board != MAP_FAILED, "mmap");
	check(size == sizeof *board + board->procs * board->callers * sizeof(struct record) ? 0 : EINVAL, "the board's size");
	if (index == 0) set_up(&board->lock);

	pthread_attr_t attr;
	check(pthread_attr_init(&attr), "pthread_attr_init");
	check(pthread_attr_setstacksize(&attr, STACK_SIZE), "pthread_attr_setstacksize");
	check(pthread_barrier_init(&gate, NULL, board->callers + 1), "pthread_barrier_init");
	for (uint64_t i = 0; i < board->callers; i++) {
		pthread_t thread;
		check(pthread_create(&thread, &attr, call, &board->records[index * board->callers + i]), "pthread_create");
	}
	puts("ready");
	while (getchar() != EOF) pthread_barrier_wait(&gate);
}

int main(int argc, char **argv) {
	check(argc == 6 ? 0 : EINVAL, "usage: holds KIND SEMID pairs|work ARG ARG");
	setlinebuf(stdout);
	while (kind < KINDS && strcmp(argv[1], kind_names[kind]) != 0) kind++;
	check(kind < KINDS ? 0 : EINVAL, argv[1]);
	semid = atoi(argv[2]);
	uint64_t number = strtoull(argv[5], NULL, 10);
	if (strcmp(argv[3], "pairs") == 0) pairs(strcmp(argv[4], "shared") == 0, number);
	else work(argv[4], number);
}
