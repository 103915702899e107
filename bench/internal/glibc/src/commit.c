// The commit workload on glibc's process-shared sem_t, one for each client.
//
//   commit CLIENTS PROCS FLUSH_NS WARMUP_NS DURATION_NS RATE WAL_DIR
//
// It mirrors the Go workload: the same queue, flush, phases and checks. The
// clients are threads of PROCS workers. RATE 0 is a closed loop, and an empty
// WAL_DIR means no log. The figures go to standard output as JSON.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef __GLIBC__
#error "this program measures glibc"
#endif

enum { WARMUP, MEASURE, COOLDOWN, DRAIN, STOP };
enum { MAX_LANES = 8, CLIENT_BITS = 20, RECORD_SIZE = 64, STACK_SIZE = 128 << 10, POLL_NS = 20000000 };
enum { SUB_BUCKETS = 512, BUCKETS = 56 * SUB_BUCKETS };

#define OWN_LINE _Alignas(128)
#define RELAXED memory_order_relaxed

struct client {
	_Alignas(64) sem_t acknowledged;
	// The leader writes these two between the flush and the post.
	uint64_t flushed;
	int64_t released_at;
	_Alignas(64) _Atomic uint64_t completed, measured;
};

// A lane is a ring whose cells hold a position and a client.
struct lane {
	OWN_LINE _Atomic uint64_t hint;
	OWN_LINE _Atomic uint64_t *cells;
};

static struct {
	OWN_LINE _Atomic int phase;
	_Atomic int at_gate;
	OWN_LINE _Atomic int idle; // whoever clears it, but the leader, owes a post
	sem_t leader;
	OWN_LINE _Atomic uint64_t commits;
	uint64_t window_groups, window_commits, flush_ns, release_ns;
	struct lane lanes[MAX_LANES];
	_Atomic uint64_t latency[BUCKETS], wake[BUCKETS];
} *run;

static struct client *clients;
static int nclients, nprocs, nlanes, gate[2];
static uint64_t lane_cells;
static int64_t flush_ns;
static double rate;
static struct lane *own_lane;

static void check(int ok, const char *complaint) {
	if (ok) return;
	fprintf(stderr, "%s\n", complaint);
	_exit(1);
}

static void check_call(int ok, const char *call) {
	if (ok) return;
	perror(call);
	_exit(1);
}

static void *shared(size_t size) {
	void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check_call(p != MAP_FAILED, "mmap");
	return p;
}

static void *zeroed(size_t n, size_t size) {
	void *p = calloc(n, size);
	check_call(p != NULL, "calloc");
	return p;
}

static int64_t read_clock(clockid_t clock) {
	struct timespec t;
	check_call(clock_gettime(clock, &t) == 0, "clock_gettime");
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static void sleep_ns(int64_t ns) {
	struct timespec left = {ns / 1000000000, ns % 1000000000};
	while (ns > 0 && nanosleep(&left, &left) != 0 && errno == EINTR) {}
}

static void await(sem_t *sem) {
	while (sem_wait(sem) != 0) check_call(errno == EINTR, "sem_wait");
}

static void post(sem_t *sem) { check_call(sem_post(sem) == 0, "sem_post"); }

// A histogram has SUB_BUCKETS for each power of two.
static void record(_Atomic uint64_t *histogram, uint64_t ns) {
	int shift = 0;
	while (ns >> shift >= 2 * SUB_BUCKETS) shift++;
	histogram[shift * SUB_BUCKETS + (ns >> shift)]++;
}

static double percentile_us(_Atomic uint64_t *histogram, double fraction) {
	uint64_t total = 0, i = 0;
	for (int b = 0; b < BUCKETS; b++) total += histogram[b];
	for (uint64_t seen = histogram[0]; seen < fraction * total;) seen += histogram[++i];
	return (i < SUB_BUCKETS ? i : (i % SUB_BUCKETS + SUB_BUCKETS) << (i / SUB_BUCKETS - 1)) / 1e3;
}

static void push(struct lane *lane, uint64_t client) {
	for (uint64_t pos = lane->hint + 1;;) {
		_Atomic uint64_t *cell = &lane->cells[pos & (lane_cells - 1)];
		uint64_t old = *cell;
		if (old >> CLIENT_BITS >= pos) {
			pos = (old >> CLIENT_BITS) + 1;
		} else if (atomic_compare_exchange_strong(cell, &old, pos << CLIENT_BITS | client)) {
			lane->hint = pos;
			return;
		}
	}
}

static int clear_idle(void) { return run->idle && atomic_exchange(&run->idle, 0); }

static void *client_loop(void *arg) {
	struct client *c = arg;
	int index = c - clients, stride = nclients == 1 ? 1 : 16;
	unsigned short dice[3] = {index * 40503, index, getpid()};
	char none;
	run->at_gate++;
	check_call(read(gate[0], &none, 1) == 0, "read");

	int64_t due = now();
	for (uint64_t commits = 1; run->phase < DRAIN; commits++) {
		int sampled = nrand48(dice) % stride == 0;
		if (rate > 0) { // the clients' Poisson schedules add up to one
			due += -log(1 - erand48(dice)) * nclients / rate * 1e9;
			sleep_ns(due - now());
		} else if (sampled) {
			due = now();
		}
		push(own_lane, index);
		if (clear_idle()) post(&run->leader);
		await(&c->acknowledged);
		check(c->flushed == commits, "a commit was acknowledged before its flush, or flushed twice");
		atomic_store_explicit(&c->completed, commits, RELAXED);
		if (run->phase != MEASURE) continue;
		atomic_store_explicit(&c->measured, c->measured + 1, RELAXED);
		if (sampled) {
			int64_t woke = now();
			record(run->latency, woke - due);
			record(run->wake, woke - c->released_at);
		}
	}
	return NULL;
}

static void work(int host) {
	int first = (int64_t)host * nclients / nprocs, n = (int64_t)(host + 1) * nclients / nprocs - first;
	own_lane = &run->lanes[host % nlanes];
	pthread_t *threads = zeroed(n, sizeof *threads);
	pthread_attr_t attr;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	for (int i = 1; i < n; i++) {
		errno = pthread_create(&threads[i], &attr, client_loop, &clients[first + i]);
		check_call(errno == 0, "pthread_create");
	}
	client_loop(&clients[first]);
	for (int i = 1; i < n; i++) pthread_join(threads[i], NULL);
}

// sweep appends the queued clients to a group of n, and returns its new size.
static int sweep(int first_lane, uint32_t *group, int n) {
	static uint64_t taken[MAX_LANES];
	for (int i = 0; i < nlanes; i++) {
		int lane = (first_lane + i) % nlanes;
		for (;; taken[lane]++) {
			uint64_t pos = taken[lane] + 1, entry = run->lanes[lane].cells[pos & (lane_cells - 1)];
			if (entry >> CLIENT_BITS != pos) break;
			group[n++] = entry & ((1 << CLIENT_BITS) - 1);
		}
	}
	return n;
}

// take returns the size of the next group, or 0 once the run has stopped.
static int take(uint32_t *group) {
	static int first_lane;
	first_lane = (first_lane + 1) % nlanes;
	for (int n = 0; run->phase != STOP; await(&run->leader)) {
		if ((n = sweep(first_lane, group, n)) > 0) return n;
		run->idle = 1;
		if ((n = sweep(first_lane, group, n)) > 0 && clear_idle()) return n;
	}
	return 0;
}

static void lead(int wal) {
	uint32_t *group = zeroed(nclients, sizeof *group);
	char *records = zeroed(nclients, RECORD_SIZE);
	for (int n; (n = take(group)) > 0;) {
		int64_t taken = now();
		sleep_ns(flush_ns);
		if (wal >= 0) {
			for (int i = 0; i < n; i++) memcpy(records + i * RECORD_SIZE, &group[i], sizeof *group);
			check_call(write(wal, records, n * RECORD_SIZE) == n * RECORD_SIZE, "write");
			check_call(fdatasync(wal) == 0, "fdatasync");
		}
		int64_t flushed = now();
		for (int i = 0; i < n; i++) {
			clients[group[i]].flushed++;
			clients[group[i]].released_at = flushed;
		}
		int64_t receipted = now();
		for (int i = 0; i < n; i++) post(&clients[group[i]].acknowledged);
		run->commits += n;
		if (run->phase == MEASURE) {
			run->release_ns += now() - receipted;
			run->flush_ns += flushed - taken;
			run->window_commits += n;
			run->window_groups++;
		}
	}
}

// spawn forks a child that dies with this process.
static pid_t spawn(void (*body)(int), int arg) {
	pid_t parent = getpid(), pid = fork();
	check_call(pid >= 0, "fork");
	if (pid > 0) return pid;
	check_call(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "prctl");
	check(getppid() == parent, "the supervisor is gone");
	close(gate[1]);
	body(arg);
	_exit(0);
}

// reap fails unless the next child to exit did so cleanly.
static void reap(int options) {
	int status = 0;
	check_call(waitpid(-1, &status, options) >= 0, "waitpid");
	check(status == 0, "a child failed");
}

struct usage { int64_t at, cpu; };

static struct usage usage_of(pid_t pid) {
	clockid_t clock;
	check(clock_getcpuclockid(pid, &clock) == 0, "a child is gone");
	return (struct usage){now(), read_clock(clock)};
}

static int any_measured(void) {
	for (int i = 0; i < nclients; i++)
		if (clients[i].measured > 0) return 1;
	return 0;
}

static void lay_out(void) {
	run = shared(sizeof *run);
	clients = shared(nclients * sizeof *clients);
	check_call(sem_init(&run->leader, 1, 0) == 0, "sem_init");
	for (int i = 0; i < nclients; i++) check_call(sem_init(&clients[i].acknowledged, 1, 0) == 0, "sem_init");
	nlanes = nprocs < MAX_LANES ? nprocs : MAX_LANES;
	uint64_t per_lane = ((nprocs + nlanes - 1) / nlanes) * ((nclients + nprocs - 1) / nprocs);
	for (lane_cells = 16; lane_cells < per_lane;) lane_cells *= 2;
	for (int i = 0; i < nlanes; i++) run->lanes[i].cells = shared(lane_cells * sizeof(uint64_t));
	check_call(pipe(gate) == 0, "pipe");
}

static void print_latency(const char *key, _Atomic uint64_t *h) {
	printf("\"%s\": {\"p50\": %g, \"p99\": %g, \"p999\": %g, \"max\": %g}, ", key,
	       percentile_us(h, .5), percentile_us(h, .99), percentile_us(h, .999), percentile_us(h, 1));
}

static void report(double seconds, double busy_cores) {
	uint64_t completed = 0, measured = 0;
	for (int i = 0; i < nclients; i++) {
		check(sem_trywait(&clients[i].acknowledged) != 0, "a commit was acknowledged more than once");
		completed += clients[i].completed;
		measured += clients[i].measured;
	}
	check(completed == run->commits, "the leader flushed more or fewer commits than clients completed");
	double groups = fmax(run->window_groups, 1), commits = fmax(run->window_commits, 1);
	printf("{\"ops_per_sec\": %f, \"started\": %lu, \"completed\": %lu, ", measured / seconds, run->commits, completed);
	print_latency("latency_us", run->latency);
	print_latency("wake_latency_us", run->wake);
	printf("\"leader_ns_per_waiter\": %g, \"group_size_mean\": %g, \"flush_measured_us\": %g, \"cpu_us_per_op\": %g}\n",
	       run->release_ns / commits, run->window_commits / groups, run->flush_ns / groups / 1e3,
	       busy_cores * seconds * 1e6 / measured);
}

int main(int argc, char **argv) {
	check(argc == 8, "usage: commit CLIENTS PROCS FLUSH_NS WARMUP_NS DURATION_NS RATE WAL_DIR");
	nclients = atoi(argv[1]), nprocs = atoi(argv[2]), flush_ns = atoll(argv[3]), rate = atof(argv[6]);
	check(1 <= nprocs && nprocs <= nclients && nclients <= 1 << CLIENT_BITS, "need 1 <= PROCS <= CLIENTS <= 1048576");
	int wal = -1;
	if (*argv[7]) check_call((wal = open(argv[7], O_TMPFILE | O_WRONLY, 0600)) >= 0, argv[7]);
	lay_out();

	pid_t *pids = zeroed(nprocs + 1, sizeof *pids);
	struct usage *before = zeroed(nprocs + 1, sizeof *before);
	pids[nprocs] = spawn(lead, wal);
	for (int host = 0; host < nprocs; host++) pids[host] = spawn(work, host);
	for (; run->at_gate < nclients; sleep_ns(POLL_NS)) reap(WNOHANG);
	close(gate[1]);
	for (int i = 0; i < nclients && rate == 0; i++) // warm up only once all are running
		for (; clients[i].completed == 0; sleep_ns(POLL_NS)) reap(WNOHANG);
	sleep_ns(atoll(argv[4]));

	for (int i = 0; i <= nprocs; i++) before[i] = usage_of(pids[i]);
	int64_t began = now();
	run->phase = MEASURE;
	sleep_ns(atoll(argv[5]));
	for (; !any_measured(); sleep_ns(POLL_NS)) reap(WNOHANG);
	run->phase = COOLDOWN;
	double seconds = (now() - began) / 1e9, busy_cores = 0;
	for (int i = 0; i <= nprocs; i++) {
		struct usage after = usage_of(pids[i]);
		busy_cores += (double)(after.cpu - before[i].cpu) / (after.at - before[i].at);
	}

	run->phase = DRAIN;
	for (int host = 0; host < nprocs; host++) reap(0);
	run->phase = STOP;
	post(&run->leader);
	reap(0);
	report(seconds, busy_cores);
}
