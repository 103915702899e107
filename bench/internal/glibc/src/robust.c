// A holder or a waiter of glibc's robust process-shared mutex.
//
//   robust hold|wait FILE
//
// It speaks the protocol of package deaths. The mutex is in FILE, and whoever
// finds that empty sets it up, so the first process must start alone.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifndef __GLIBC__
#error "this program measures glibc"
#endif

static void check(int error, const char *what) {
	if (error == 0) return;
	fprintf(stderr, "%s: %s\n", what, strerror(error));
	_exit(1);
}

static void check_call(int ok, const char *call) { check(ok ? 0 : errno, call); }

static pthread_mutex_t *open_mutex(const char *path) {
	int fd = open(path, O_RDWR);
	check_call(fd >= 0, path);
	pthread_mutex_t *mutex = mmap(NULL, sizeof *mutex, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check_call(mutex != MAP_FAILED, "mmap");
	if (lseek(fd, 0, SEEK_END) > 0) return mutex;

	check_call(ftruncate(fd, sizeof *mutex) == 0, "ftruncate");
	pthread_mutexattr_t attr;
	check(pthread_mutexattr_init(&attr), "pthread_mutexattr_init");
	check(pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED), "pthread_mutexattr_setpshared");
	check(pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST), "pthread_mutexattr_setrobust");
	check(pthread_mutex_init(mutex, &attr), "pthread_mutex_init");
	return mutex;
}

// pass returns the time at which it had the mutex.
static long long pass(pthread_mutex_t *mutex) {
	int error = pthread_mutex_lock(mutex);
	check(error == EOWNERDEAD ? pthread_mutex_consistent(mutex) : error, "pthread_mutex_lock");
	struct timespec t;
	check_call(clock_gettime(CLOCK_MONOTONIC, &t) == 0, "clock_gettime");
	check(pthread_mutex_unlock(mutex), "pthread_mutex_unlock");
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv) {
	check(argc == 3 ? 0 : EINVAL, "usage: robust hold|wait FILE");
	setlinebuf(stdout);
	pthread_mutex_t *mutex = open_mutex(argv[2]);
	if (strcmp(argv[1], "hold") == 0) check(pthread_mutex_lock(mutex), "pthread_mutex_lock");
	puts("ready");
	while (getchar() != EOF) { // a holder is sent nothing
		puts("entering");
		printf("%lld\n", pass(mutex));
	}
}
