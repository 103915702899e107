// One client calls one server, in another process, as fast as it can.
//
//   calls poll|sleep WARMUP_NS DURATION_NS
//
// Requests and replies have 64 bytes, and are written and read where they lie. The
// server reads all of each request, and the client checks all of each reply. A side
// that sleeps does so on a wait set, and only when it has found nothing to take.
// RouDi must be running. The figures go to standard output as JSON.

#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "iceoryx_binding_c/api.h"

enum { WORDS = 8, SIZE = WORDS * sizeof(uint64_t), GOODBYE = 0, CALLS_PER_READING = 64 };

static iox_ws_t wait_set; // NULL in a side that polls

static void check(bool ok, const char *complaint) {
	if (ok) return;
	fprintf(stderr, "%s\n", complaint);
	_exit(1);
}

static int64_t read_clock(clockid_t clock) {
	struct timespec t;
	check(clock_gettime(clock, &t) == 0, "a clock cannot be read");
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

static void join(const char *name, bool sleeps) {
	static iox_ws_storage_t storage;
	iox_set_loglevel(Iceoryx_LogLevel_Error);
	iox_runtime_init(name);
	if (sleeps) wait_set = iox_ws_init(&storage);
}

static void idle(void) {
	iox_notification_info_t notification;
	uint64_t missed;
	if (wait_set) iox_ws_wait(wait_set, &notification, 1, &missed);
}

static void serve(bool sleeps) {
	join("wakeup-bench-server", sleeps);
	iox_server_storage_t storage;
	iox_server_t server = iox_server_init(&storage, "wakeup", "bench", "call", NULL);
	check(!sleeps || iox_ws_attach_server_state(wait_set, server, ServerState_HAS_REQUEST, 0, NULL) == WaitSetResult_SUCCESS,
	      "the server cannot wait");
	for (bool more = true; more;) {
		const uint64_t *request;
		uint64_t *reply;
		while (iox_server_take_request(server, (const void **)&request) != ServerRequestResult_SUCCESS) idle();
		check(iox_server_loan_response(server, request, (void **)&reply, SIZE) == AllocationResult_SUCCESS, "no room for a reply");
		for (int i = 0; i < WORDS; i++) reply[i] = ~request[i];
		more = request[0] != GOODBYE;
		check(iox_server_send(server, reply) == ServerSendResult_SUCCESS, "a reply was not sent");
		iox_server_release_request(server, request);
	}
	if (sleeps) iox_ws_deinit(wait_set);
	iox_server_deinit(server);
}

static void call(iox_client_t client, uint64_t number) {
	uint64_t *request;
	const uint64_t *reply;
	check(iox_client_loan_request(client, (void **)&request, SIZE) == AllocationResult_SUCCESS, "no room for a request");
	for (int i = 0; i < WORDS; i++) request[i] = number + i;
	check(iox_client_send(client, request) == ClientSendResult_SUCCESS, "a request was not sent");
	while (iox_client_take_response(client, (const void **)&reply) != ChunkReceiveResult_SUCCESS) idle();
	for (int i = 0; i < WORDS; i++) check(reply[i] == ~(number + i), "wrong reply");
	iox_client_release_response(client, reply);
}

// call_for returns how many calls it made.
static uint64_t call_for(iox_client_t client, int64_t ns) {
	static uint64_t number = GOODBYE;
	uint64_t first = number;
	for (int64_t end = read_clock(CLOCK_MONOTONIC) + ns; number == first || read_clock(CLOCK_MONOTONIC) < end;) {
		for (int i = 0; i < CALLS_PER_READING; i++) call(client, ++number);
	}
	return number - first;
}

int main(int argc, char **argv) {
	check(argc == 4, "usage: calls poll|sleep WARMUP_NS DURATION_NS");
	bool sleeps = strcmp(argv[1], "sleep") == 0;
	pid_t parent = getpid(), server = fork();
	check(server >= 0, "fork failed");
	if (server == 0) {
		check(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent, "the client has gone");
		serve(sleeps);
		return 0;
	}
	clockid_t server_clock;
	check(clock_getcpuclockid(server, &server_clock) == 0, "the server has no clock");

	join("wakeup-bench-client", sleeps);
	iox_client_storage_t storage;
	iox_client_t client = iox_client_init(&storage, "wakeup", "bench", "call", NULL);
	check(!sleeps || iox_ws_attach_client_state(wait_set, client, ClientState_HAS_RESPONSE, 0, NULL) == WaitSetResult_SUCCESS,
	      "the client cannot wait");
	while (iox_client_get_connection_state(client) != ConnectionState_CONNECTED) usleep(1000);

	call_for(client, atoll(argv[2]));
	int64_t wall = -read_clock(CLOCK_MONOTONIC), cpu = -read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(server_clock);
	double calls = call_for(client, atoll(argv[3]));
	wall += read_clock(CLOCK_MONOTONIC);
	cpu += read_clock(CLOCK_PROCESS_CPUTIME_ID) + read_clock(server_clock);

	call(client, GOODBYE);
	int status;
	check(waitpid(server, &status, 0) == server && status == 0, "the server failed");
	if (sleeps) iox_ws_deinit(wait_set);
	iox_client_deinit(client);
	printf("{\"ops_per_sec\": %f, \"cpu_us_per_op\": %f}\n", calls * 1e9 / wall, cpu / 1e3 / calls);
	return 0;
}
